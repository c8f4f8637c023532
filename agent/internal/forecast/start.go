package forecast

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/sizing"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// start is one start of kubelet, on an occasion.
type start struct {
	occasion
	service kubelet.Service
	base    kubelet.Base
	// overlay is the revision on top of base. It is zero if base cannot be read, which unreadable says.
	overlay    kubelet.Overlay
	unreadable error
}

// checkKubelet checks all that depends on kubelet's command line.
func (o occasion) checkKubelet(ctx context.Context, service kubelet.Service) error {
	s := start{occasion: o, service: service, base: kubelet.ReadBase(o.files, service, sizing.File{}, &kubelet.Cache{})}
	s.overlay, s.unreadable = s.base.Overlay(o.Revision.Content, cmp.Or(o.Revision.Kubelet, o.answer.Uses.Version))
	given, err := s.base.Start(s.overlay)
	if err != nil {
		return fmt.Errorf("working out the files of %s: %w", o.Revision.Name, err)
	}

	// Kubelet would only repeat what these find.
	ready := []bool{s.checkFiles(), s.checkSizing(), s.checkCredentials()}
	if !slices.Contains(ready, false) {
		err = s.checkRehearsal(ctx, given)
	}
	s.describe(ctx, given)
	if s.unreadable == nil {
		s.checkMachine()
		s.checkNetwork()
	}
	s.checkName()
	s.checkServer(ctx)
	return errors.Join(err, s.checkRuntime(ctx))
}

// checkFiles reports whether kubelet's program, and each file that it is told to read, will be there.
func (s start) checkFiles() (ok bool) {
	c := s.overlay.Effective.Typed()
	ok = s.base.Binary != "" && s.checkProgram(needed{unit: unit{name: kubelet.Unit}}, s.base.Binary)
	for _, f := range []struct{ setting, path string }{
		{"--config", s.base.Config},
		{"--config-dir", s.base.ConfigDir},
		{"--image-credential-provider-config", s.base.Flag("image-credential-provider-config")},
		{"--image-credential-provider-bin-dir", s.base.Flag("image-credential-provider-bin-dir")},
		{"clientCAFile", c.Authentication.X509.ClientCAFile},
		{"tlsCertFile", c.TLSCertFile},
		{"tlsPrivateKeyFile", c.TLSPrivateKeyFile},
	} {
		ok = s.checkFile(s.service.Abs(f.path), f.setting, "kubelet will exit") && ok
	}
	s.checkFile(s.service.Abs(ptr.Deref(c.ResolverConfig, "")), "resolvConf", "no pod will start")
	return ok
}

func (s start) checkFile(path, setting, effect string) bool {
	if path == "" {
		return true
	}
	why := s.absence(path)
	if why != "" {
		s.find(api.Finding{
			Code: api.CodeFileMissing, Subject: path,
			Message: fmt.Sprintf("%s: %s names %s, which %s", effect, setting, path, why),
			Fix:     "restore the file, on a disk, or change " + setting,
		})
	}
	return why == ""
}

// checkSizing reports whether the sizing file is valid. A boot writes it anew.
func (s start) checkSizing() bool {
	fault, _ := s.base.EnvironmentFaults(s.view, s.service)
	if fault != "" && s.when == api.OnRestart {
		s.find(api.Finding{
			Code: api.CodeEnvironmentInvalid, Subject: sizing.Path, Healed: true,
			Message: fmt.Sprintf("kubelet will not start: it reads %s, which %s", sizing.Path, fault),
			Fix:     "run `systemctl restart kubelet-auto-node-size`, or let the agent repair the file when kubelet fails",
		})
	}
	return fault == ""
}

// checkRehearsal has kubelet judge its own flags and config.
func (s start) checkRehearsal(ctx context.Context, given kubelet.Start) error {
	line := append([]string{s.base.Binary}, given.Args...)
	if slices.ContainsFunc(s.rehearsed, func(other []string) bool { return slices.Equal(line, other) }) {
		if len(s.answer.Findings) > 0 {
			return nil
		}
		return s.notCheckedAgainstMachine() // the command line is the same, but the boot may have removed a drop-in
	}
	s.rehearsed = append(s.rehearsed, line)
	r, err := s.rehearse(ctx, given)
	if s.answer.Uses.Version = cmp.Or(s.answer.Uses.Version, r.version); err != nil {
		return err
	}
	if r.obstacle != "" && r.version == "" { // kubelet says its version once it has accepted its flags and config
		return errors.New("kubelet's command does not run in the sandbox: " + r.obstacle)
	}
	if r.obstacle != "" {
		s.unchecked("the end of kubelet's start, which stopped in the sandbox at: %s", r.obstacle)
	}
	if r.fatal == "" {
		return s.notCheckedAgainstMachine()
	}

	f := api.Finding{Code: api.CodeConfigRejected, Subject: s.suspect(r.fatal), Message: "kubelet will exit: " + r.fatal}
	if f.Subject == s.lookUp(s.base.Binary) {
		f.Fix = "put the earlier kubelet back, or change its flags and config to suit this one"
	}
	for _, path := range s.base.FindCheckpoints(&host.Reader{FS: host.OS{}}) {
		if kubelet.RejectsCheckpoint(r.fatal, path) {
			f.Code, f.Subject, f.Fix, f.Healed = api.CodeCheckpointMismatch, path, "remove "+path+" just before the restart", true
		}
	}
	switch {
	case f.Healed:
	case len(s.view.lost) > 0:
		f.Subject, f.Fix = s.view.lost[0], "move "+s.view.lost[0]+" to a disk"
		f.Message = fmt.Sprintf("%s lasts only until the next boot, and without it %s", f.Subject, f.Message)
	case s.overlay.Matters():
		if bare, err := s.rehearse(ctx, kubelet.Start{Args: s.base.Args}); err == nil && bare.fatal == "" {
			f.Subject, f.Healed = s.Revision.Name, true
			f.Fix = "change the config behind " + s.Revision.Name + "; else the agent falls back to the base config"
		}
	}
	s.find(f)
	return nil
}

// notCheckedAgainstMachine keeps a config that cannot be read from passing for one without faults.
func (s start) notCheckedAgainstMachine() error {
	if s.unreadable == nil {
		return nil
	}
	return fmt.Errorf("kubelet's config was not checked against the machine: %w", s.unreadable)
}

// sources are the files from which kubelet's flags and config come.
func (s start) sources() []string {
	paths := append(s.base.Sources(), s.lookUp(s.base.Binary))
	return slices.DeleteFunc(paths, func(path string) bool { return path == s.base.ConfigDir || isAgents(path) })
}

// suspect returns the source that an error names, and else the one that was changed last.
func (s start) suspect(fatalError string) string {
	named := slices.DeleteFunc(append(s.sources(), s.base.Kubeconfig), func(path string) bool { return path == "" || !strings.Contains(fatalError, path) })
	if len(named) > 0 {
		return slices.MaxFunc(named, func(a, b string) int { return cmp.Compare(len(a), len(b)) })
	}
	// The sizing file is written at each boot and change, and has been checked.
	others := slices.DeleteFunc(s.sources(), func(path string) bool { return path == sizing.Path })
	return slices.MaxFunc(others, func(a, b string) int { return changedAt(a).Compare(changedAt(b)) })
}

// describe notes what kubelet is started with, on either occasion.
func (s start) describe(ctx context.Context, given kubelet.Start) {
	uses := &s.answer.Uses
	if uses.Version == "" {
		out, _ := runAlone(ctx, s.lookUp(s.base.Binary), "--version") // a program that does not run is a finding already
		uses.Version = kubelet.ParseVersion(out.stdout)
	}
	union := func(a, b []string) []string { return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b)))) }
	uses.Flags = union(uses.Flags, kubelet.FlagNames(given.Args))
	uses.Fields = union(uses.Fields, kubeletconfig.StatedFields(append(s.base.ConfigFiles(), kubeletconfig.File{Content: s.overlay.DropIn})...))
	if gates := s.overlay.Effective.Typed().FeatureGates; uses.FeatureGates == nil {
		uses.FeatureGates = maps.Clone(gates)
	} else {
		maps.Copy(uses.FeatureGates, gates)
	}
	for _, path := range s.sources() {
		if path != sizing.Path && s.editedSinceStart(path) {
			s.note("%s has changed since kubelet started, so the next start may differ from this one", path)
		}
	}
}

// runningLayout has the flags of the kubelet that runs. It has none if kubelet does not.
func (s start) runningLayout() kubelet.Layout {
	l := kubelet.Layout{Args: strings.Split(s.files.Text(fmt.Sprintf("/proc/%d/cmdline", s.running.MainPID)), "\x00")}
	l.Kubeconfig = s.service.Abs(l.Flag("kubeconfig"))
	return l
}
