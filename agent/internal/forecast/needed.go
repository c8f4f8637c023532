package forecast

import (
	"cmp"
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// needed is a unit without which the node does not work.
type needed struct {
	unit
	// chain leads to it from kubelet or from the runtime.
	chain []string
	// code is that of a fault with no better one.
	code api.Code
}

// fault words a finding. problem continues the unit's name.
func (n needed) fault(code api.Code, subject, problem, fix string) api.Finding {
	message := n.name + " " + problem
	if len(n.chain) > 1 {
		message = strings.Join(n.chain, " needs ") + ", which " + problem
	}
	return api.Finding{Code: code, Subject: subject, Message: message, Fix: fix}
}

// checkUnit checks that systemd would start kubelet or the runtime, and all that it needs.
func (o occasion) checkUnit(ctx context.Context, root string, code api.Code) error {
	chains := o.plan.chains(root, "Requires", "BindsTo", "Requisite")
	if o.when == api.OnReboot && root == kubelet.Unit {
		// Without a local file system the boot ends in the emergency shell.
		chains = append(chains, o.plan.chains("local-fs.target", "Requires", "BindsTo")...)
	}
	var errs []error
	for _, chain := range chains {
		n := needed{o.plan.unit(chain[len(chain)-1]), chain, code}
		o.noteSources(n.unit, unitDirs...)
		switch {
		case !n.loaded():
			errs = append(errs, o.checkLoad(ctx, n))
		// A restart leaves the other units running.
		case o.when == api.OnReboot || n.name == kubelet.Unit:
			errs = append(errs, o.checkStart(ctx, n))
		}
	}
	if o.when == api.OnReboot && o.plan.unit(root).loaded() {
		o.checkCycles(chains)
		o.checkJob(root, chains)
	}
	// Systemd gives a whole boot up if it cannot load a unit that the default target requires.
	for _, chain := range o.plan.chains(defaultTarget, "Requires", "BindsTo") {
		if n := (needed{o.plan.unit(chain[len(chain)-1]), chain, code}); o.when == api.OnReboot && !n.loaded() {
			errs = append(errs, o.checkLoad(ctx, n))
		}
	}
	return errors.Join(errs...)
}

// checkLoad says why systemd would refuse a start.
func (o occasion) checkLoad(ctx context.Context, n needed) error {
	switch n.loadState() {
	case systemd.Masked:
		o.find(n.fault(api.CodeMasked, n.name, "is masked, so systemd will refuse the start", "run `systemctl unmask "+n.name+"`"))
	case systemd.NotFound:
		// A generator that needs root makes nothing in the sandbox.
		live, err := o.systemd.Unit(ctx, n.name)
		if err != nil {
			return err
		}
		if strings.HasPrefix(live.FragmentPath, "/run/systemd/generator") && !strings.HasSuffix(n.name, ".mount") {
			o.unchecked("%s comes from a generator that does not run in a sandbox", n.name)
			return nil
		}
		o.find(n.fault(api.CodeUnitInvalid, n.name, "has no unit file, so systemd will refuse the start", "put the unit's file in /etc/systemd/system, or remove the dependency on it"))
	default:
		why := cmp.Or(strings.Join(o.plan.complaints(n.unit), "; "), string(n.loadState()))
		o.find(n.fault(api.CodeUnitInvalid, n.name, "cannot be loaded: "+why, "correct the files that `systemctl cat "+n.name+"` shows"))
	}
	return nil
}

// checkJob checks that the boot asks for a unit, and that nothing takes its job away.
func (o occasion) checkJob(root string, chains [][]string) {
	n := needed{unit: o.plan.unit(root)}
	if !o.plan.boots(root) && !o.startedOtherwise(n.unit) {
		o.find(n.fault(api.CodeNotStartedAtBoot, root, "is not started at boot: nothing that "+o.plan.unit(defaultTarget).name+" pulls in wants it",
			"run `systemctl enable "+root+"`, and see `systemctl get-default`"))
	}
	for _, chain := range chains {
		n := needed{unit: o.plan.unit(chain[len(chain)-1]), chain: chain}
		for _, other := range n.related("Conflicts", "ConflictedBy") {
			if o.plan.boots(other) && !o.plan.started[root] {
				o.find(n.fault(api.CodeNotStartedAtBoot, other, "conflicts with "+other+", and the boot asks for both", "disable "+other+", or remove the conflict"))
			}
		}
		for _, other := range n.related("Requisite") {
			if !o.plan.boots(other) && strings.HasSuffix(other, ".service") {
				o.find(n.fault(api.CodeNotStartedAtBoot, other, "has Requisite="+other+", and the boot does not start that", "run `systemctl enable "+other+"`"))
			}
		}
	}
}

// startedOtherwise knows the units that start though they are not enabled: by a socket, a path or a
// timer, by another unit's command as on EKS, or by the script that writes them at each boot as on GKE.
func (o occasion) startedOtherwise(u unit) bool {
	if slices.ContainsFunc(u.related("TriggeredBy"), o.plan.boots) {
		return true
	}
	starts := regexp.MustCompile(`systemctl\b.*\b(re)?start\b.*\b` + regexp.QuoteMeta(strings.TrimSuffix(u.name, ".service")) + `(\.service)?(["';\s]|$)|/nodeadm\b`)
	for _, other := range o.plan.atBoot {
		if slices.ContainsFunc(other.commandLines(), starts.MatchString) {
			return true
		}
	}
	written := changedAt(u.get("Fragment Path"))
	return written.After(o.view.bootBegan) && written.Before(o.view.bootEnded)
}

// checkCycles takes any cycle through a needed unit for a risk: which job systemd drops is chance.
func (o occasion) checkCycles(chains [][]string) {
	for _, cycle := range o.plan.cycles() {
		// Every service needs the early targets, whose cycles systemd breaks at a unit that is only wanted.
		isNeeded := slices.ContainsFunc(chains, func(chain []string) bool {
			name := chain[len(chain)-1]
			return strings.HasSuffix(name, ".service") && slices.Contains(cycle, name)
		})
		if slices.Sort(cycle); !isNeeded {
			o.note("systemd will drop a job to break the ordering cycle of %s", strings.Join(cycle, ", "))
			continue
		}
		o.find(api.Finding{
			Code: api.CodeOrderingCycle, Subject: strings.Join(cycle, ", "), Fix: "remove one After= or Before= between these units",
			Message: "systemd will break an ordering cycle by not starting one of " + strings.Join(cycle, ", "),
		})
	}
}
