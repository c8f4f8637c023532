package observe

import (
	"time"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/host"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// SteadyTime is how long kubelet must have been up for its earlier exits to be forgotten.
const SteadyTime = 10 * time.Second

// ForgetExits is for exits that the gate has judged. They make no crash loop with a later one.
func (o *Observer) ForgetExits() {
	clear(o.exits)
	o.runs = runs{}
}

func (o *Observer) forgetOldExits(k systemd.Unit, now systemd.Instant) {
	if !k.Up() {
		now = k.ActiveExit
	}
	if k.ActiveEnter != o.steadySince && now.Sub(k.ActiveEnter) >= SteadyTime {
		o.steadySince = k.ActiveEnter
		clear(o.exits)
	}
}

func (o *Observer) exitFacts(s Snapshot) ExitFacts {
	const enough = 2 // to call it a loop
	if exited := o.service.Result != "success" || !s.Jobs.Latest(kubelet.Unit).Stopped(); exited && len(o.exits) < enough {
		o.exits[s.Units[kubelet.Unit].InvocationID] = true
	}
	facts := ExitFacts{Count: len(o.exits), Checkpoints: o.layout.FindCheckpoints(&host.Reader{FS: o.sources.FS})}
	facts.SizingFault, facts.EnvironmentFault = o.layout.EnvironmentFaults(o.sources.FS, o.service)
	if certificateExpiry(o.layout.Kubeconfig).IsZero() {
		facts.MissingCertificate = clientCertificate(o.layout.Kubeconfig)
	}
	return facts
}
