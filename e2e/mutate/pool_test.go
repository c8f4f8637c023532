package mutate

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// rolloutPatience is for a rollout to end, one way or the other.
const rolloutPatience = 4 * time.Minute

// stage says where the product stopped a config.
type stage string

const (
	byWebhook    stage = "webhook"
	byAcceptRisk stage = "accept-risk"
	byAgent      stage = "preflight or gate"
	byCanary     stage = "canary"
)

// rollout is what the product did with a config.
type rollout struct {
	// StoppedBy is empty if both nodes took the config.
	StoppedBy stage  `json:"stoppedBy,omitempty"`
	Message   string `json:"message,omitempty"`
	// Proved says that the canary passed the config on to the second node.
	Proved bool `json:"proved,omitempty"`
}

// pool is two nodes that the product manages.
type pool struct {
	t     *testing.T
	lab   *labtest.Lab
	name  string
	nodes []*labtest.Node
	// configured says that the pool has a config, and checked that the judge has passed its nodes since.
	configured, checked bool
}

func newPool(t *testing.T, name string) *pool {
	p := &pool{t: t, lab: labtest.Get(t), name: name}
	manifest := fmt.Sprintf(`{apiVersion: machineconfiguration.openshift.io/v1, kind: MachineConfigPool,
		metadata: {name: %[1]s, labels: {%[2]s: %[1]s}, annotations: {%[3]s: 1s}},
		spec: {nodeSelector: {matchLabels: {%[2]s: %[1]s}}}}`, name, groupLabel, api.AnnotationSoak)
	t.Cleanup(func() {
		p.unconfigure()
		p.lab.Delete(manifest)
	})
	p.lab.Apply(manifest)
	const size = 2
	addResidents(t, p.lab, name, size)
	for i := range size {
		p.nodes = append(p.nodes, p.lab.AddNode(lab.NodeSpec{
			Name: fmt.Sprintf("%s-%d", name, i), Layout: lab.Kubeadm, Labels: map[string]string{groupLabel: name},
		}))
	}
	for _, node := range p.nodes {
		node.WaitState("an agent on "+node.Name, func(s api.NodeState) bool { return s.Updated(s.BootID) })
	}
	return p
}

func (p *pool) unconfigure() { p.lab.Kubectl("delete", "kubeletconfig", p.name, "--ignore-not-found") }

// reset takes the last config away, and says why the pool is unfit for another.
// Without this control, one value's harm could be blamed on the next.
func (p *pool) reset() error {
	if p.configured {
		p.unconfigure()
		if rec, _, err := p.awaitEnd(); err != nil {
			return err
		} else if rec.Status.Phase != record.PhaseUpdated {
			return errors.New(rec.Status.Message)
		}
	}
	if !p.checked {
		harms := make(chan error)
		for _, node := range p.nodes {
			go func() {
				err := errLab // in case a failure of the lab ends this goroutine
				defer func() { harms <- err }()
				err = judge{p.lab, node}.prepare(p.t.Context())
			}()
		}
		if err := errors.Join(<-harms, <-harms); err != nil {
			return err
		}
	}
	p.configured, p.checked = false, true
	return nil
}

// try gives the product a batch. If both nodes take it, try returns the one that was not the canary.
func (p *pool) try(b batch) (rollout, *labtest.Node) {
	before := p.record().Target
	spec := b.spec().with([]string{"machineConfigPoolSelector", "matchLabels", groupLabel}, quoted(p.name))
	output, err := p.lab.TryApply(fmt.Sprintf(
		`{"apiVersion": "machineconfiguration.openshift.io/v1", "kind": "KubeletConfig", "metadata": {"name": %q}, "spec": %s}`, p.name, spec))
	if err != nil {
		if !strings.Contains(output, "denied the request") && !strings.Contains(output, "is invalid") {
			p.t.Fatal(err)
		}
		return rollout{StoppedBy: byWebhook, Message: strings.TrimSpace(output)}, nil
	}
	p.configured = true
	rec, canary, err := p.awaitEnd()
	if err != nil {
		p.t.Fatalf("%s: %v", b, err)
	}
	p.checked = rec.Target == before
	r := rollout{Message: rec.Status.Message, Proved: rec.Target != before && rec.IsProved(rec.Target)}
	switch phase := rec.Status.Phase; {
	case phase == record.PhaseUpdated:
		return rollout{Proved: true}, p.nodes[slices.IndexFunc(p.nodes, func(n *labtest.Node) bool { return n.Name != canary })]
	case phase == record.PhaseInvalid && strings.Contains(r.Message, api.AnnotationAcceptRisk):
		r.StoppedBy = byAcceptRisk
	case phase == record.PhaseHalted && rec.Halt.Code == record.CodeCanaryUnwell:
		r.StoppedBy = byCanary
	case phase == record.PhaseHalted:
		r.StoppedBy = byAgent
	default:
		p.t.Fatalf("%s has left the pool %s: %s", b, phase, r.Message)
	}
	return r, nil
}

// awaitEnd waits until the controller has seen the last edit, and has nothing more to do about it.
func (p *pool) awaitEnd() (rec *record.Record, canary string, err error) {
	labtest.Eventually(p.t, "the controller to see the edit", func() error {
		// The plugin exits 1 for a pool that is halted.
		if output := labtest.Plugin(p.t, "status "+p.name).Output(); !strings.Contains(output, p.name) || strings.Contains(output, "Pending") {
			return errors.New(output)
		}
		return nil
	})
	for began := time.Now(); time.Since(began) < rolloutPatience; time.Sleep(500 * time.Millisecond) {
		if rec = p.record(); rec.Status.Phase.Ended() {
			return rec, canary, nil
		} else if rec.Canary != nil {
			canary = rec.Canary.Node
		}
	}
	return nil, "", fmt.Errorf("after %v the pool is still %s: %s", rolloutPatience, rec.Status.Phase, rec.Status.Message)
}

func (p *pool) record() *record.Record {
	rec, err := p.lab.Record(p.name)
	if err != nil {
		p.t.Fatal(err)
	}
	return rec
}
