package forecast

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/healthz"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// checkRuntime checks that something will serve CRI where kubelet looks for it.
func (s start) checkRuntime(ctx context.Context) error {
	l := s.base.Layout
	l.RuntimeEndpoint = cmp.Or(s.overlay.Effective.Typed().ContainerRuntimeEndpoint, l.RuntimeEndpoint)
	socket, name := l.RuntimeSocket(), l.RuntimeUnit()
	if strings.Contains(socket, "://") {
		s.unchecked("the container runtime at %s", l.RuntimeEndpoint)
		return nil
	}
	startsWithKubelet := slices.Contains(s.plan.unit(kubelet.Unit).related("Requires", "BindsTo", "Wants"), name) && s.plan.unit(name).loaded()
	switch {
	case s.when == api.OnRestart && !s.disk.exists(socket) && !startsWithKubelet:
		s.find(api.Finding{
			Code: api.CodeRuntimeUnavailable, Subject: socket,
			Message: "kubelet will exit: its container runtime's socket, " + socket + ", does not exist",
			Fix:     "start the runtime, or correct kubelet's runtime endpoint",
		})
	// The runtime on disk may be a newer one than that which runs, so this says nothing of a boot.
	case s.when == api.OnRestart && kubelet.NeedsCRIv1(s.answer.Uses.Version) && healthz.LacksCRIv1(ctx, socket):
		s.find(api.Finding{
			Code: api.CodeRuntimeUnavailable, Subject: socket,
			Message: "kubelet will exit: " + s.answer.Uses.Version + " needs CRI v1, and the runtime at " + socket + " serves only v1alpha2",
			Fix:     "upgrade the runtime and restart it (containerd needs 1.6), or put the earlier kubelet back",
		})
	case s.when == api.OnRestart:
	case name == "", s.plan.unit(name).loadState() == systemd.NotFound && s.disk.exists(socket) && !s.isUp(ctx, name):
		s.unchecked("whether the runtime behind %s starts at boot: its unit is not a well-known one", socket)
	default:
		return errors.Join(s.checkUnit(ctx, name, api.CodeRuntimeUnavailable), s.checkRuntimeConfig(ctx, s.plan.unit(name), socket))
	}
	return nil
}

// isUp reports whether a unit runs, though its file may be gone. In doubt it does.
func (s start) isUp(ctx context.Context, name string) bool {
	live, err := s.systemd.Unit(ctx, name)
	return err != nil || live.Up()
}

// checkRuntimeConfig has the runtime on disk parse its config, with the unit's own flags.
func (s start) checkRuntimeConfig(ctx context.Context, u unit, socket string) error {
	l := kubelet.ReadLayout(s.files, u.service(), nil)
	program := s.lookUp(l.Binary)
	if !u.loaded() || program == "" || s.obstacleToExec(program) != "" {
		return nil // that is a finding already
	}
	var (
		config  = cmp.Or(l.Config, l.Flag("c"))
		command []string
	)
	switch filepath.Base(program) {
	case "containerd":
		config, command = cmp.Or(config, "/etc/containerd/config.toml"), []string{"config", "dump"}
	case "crio":
		config, command = cmp.Or(config, "/etc/crio/crio.conf"), []string{"config"}
		s.files.Bytes(config)
		for _, path := range s.files.Walk(cmp.Or(l.ConfigDir, "/etc/crio/crio.conf.d")) {
			s.view.seen.add(path)
		}
	default:
		s.unchecked("the config of %s: %s is not a runtime that the agent knows", u.name, program)
		return nil
	}
	fault := func(problem string) {
		s.find(api.Finding{Code: api.CodeRuntimeUnavailable, Subject: config, Message: u.name + " " + problem})
	}
	if why := s.absence(config); why != "" && l.Config != "" {
		fault("is given " + config + ", which " + why)
		return nil
	}
	out, err := runAlone(ctx, program, append(l.Args, command...)...)
	switch {
	case err != nil:
		return err
	// CRI-O goes on to look at its storage, and only the first step is known to need no rights.
	case out.failed && (wall.MatchString(out.stderr) || len(command) == 1 && !strings.Contains(out.stderr, "decode configuration")):
		s.unchecked("the config of %s: %s", u.name, out.complaint())
	case out.failed:
		fault("will exit: " + out.complaint())
	case len(command) > 1:
		dump := parseTOMLDump(out.stdout)
		for _, path := range dump.list("imports") {
			s.files.Glob(path)
		}
		if problem := dump.containerdFault(cmp.Or(l.Flag("address"), dump["grpc.address"]), socket); problem != "" {
			fault(problem)
		}
	}
	return nil
}
