package daemon

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/agent/internal/report"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// connect brings the agent's view up to date, if the API server can be reached.
func (n *node) connect() {
	if p := n.process; n.apiDown || p != nil && *p.NodeStatusMaxImages == 7 {
		n.view.Reachable, n.view.Err = false, errors.New("no route")
	} else {
		n.server.PodsAt, n.view = n.view.PodsAt, n.server
		n.view.PodsAt = n.server.PodsAt
	}
	n.wake()
}

// post has kubelet post its first status, if it can.
func (n *node) post() {
	p := n.process
	if n.connect(); p == nil || p.posted || p.suspended || p.hung || p.ContentType == "text/plain" || !n.view.Reachable {
		return
	}
	p.posted, n.server.NodeGone = true, false
	if n.server.Node = n.server.Node.DeepCopy(); n.server.Node == nil {
		n.server.Node = new(corev1.Node)
	}
	n.server.Node.Status.Conditions = []corev1.NodeCondition{{
		Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.NewTime(time.Now().Truncate(time.Second)),
	}}
	n.connect()
}

func (n *node) setAPI(up bool) {
	n.apiDown = !up
	n.post()
}

func (n *node) revision(spec string) (name string, revision api.Revision) {
	err := yaml.UnmarshalStrict([]byte(spec), &revision)
	if err == nil {
		name, _, err = revision.Encode("test")
	}
	if err != nil {
		n.t.Fatal(err)
	}
	return name, revision
}

// ask has the controller want a revision, in a new attempt.
func (n *node) ask(spec string) string {
	name, revision := n.revision(spec)
	n.server.State.Desired, n.server.Revision = api.Attempt{Revision: name, Number: n.server.State.Desired.Number + 1}, &revision
	n.connect()
	return name
}

func (n *node) View() cluster.View    { return n.view }
func (n *node) Follow(cluster.Target) {}

func (n *node) Refresh() {
	n.after(10*time.Millisecond, func() {
		if n.view.Reachable {
			n.view.PodsAt = time.Now()
			n.wake()
		}
	})
}

func (n *node) Lease(context.Context) (cluster.Lease, error) {
	if inBackground(); n.process == nil || n.process.ContentType == "text/plain" {
		return cluster.Lease{}, nil
	}
	return cluster.Lease{Renewed: time.Now()}, nil
}

func (n *node) Publish(status report.Node) {
	if n.killed {
		return
	}
	if status != n.status {
		n.note("the agent says %s %s, with %q", status.State, status.Reason, status.Current)
	}
	if n.status = status; n.drains && status.DesiredDrain != n.server.State.LastAppliedDrain {
		n.after(time.Second, func() {
			n.server.State.LastAppliedDrain = n.status.DesiredDrain
			n.connect()
		})
	}
}

func (n *node) Record(event report.Event) {
	if !n.killed {
		n.events = append(n.events, event)
	}
}

func (n *node) History() []report.Entry { return nil }
