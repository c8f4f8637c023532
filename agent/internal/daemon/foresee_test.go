package daemon

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/txn"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/nodeplan"
)

func (n *node) foresee(spec string, obstacles ...api.Finding) nodeplan.Answer {
	n.t.Helper()
	name, revision := n.revision(spec)
	n.connect()
	n.view.PodsAt = time.Now()
	f := foreseer{
		observer: n.agent.observer, record: n.agent.txn.Record, entry: txn.Entry{Attempt: api.Attempt{Revision: name}, Revision: revision},
		disruption: n.server.State.Disruption, obstacles: func(txn.Entry) []api.Finding { return obstacles },
	}
	answer, err := f.decide(n.t.Context(), n.agent.observe(n.t.Context()))
	if err != nil {
		n.t.Fatal(err)
	}
	return answer
}

func TestNodeDoesWhatItHasForeseen(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		random, seen := rand.New(rand.NewPCG(1, 1)), map[nodeplan.Action]int{}
		for range 300 {
			spec := fmt.Sprintf("kubeletConfig: {%s %s %s}", pick(random, "", "maxPods: 2,", "maxPods: 3,", "maxPods: 9,"),
				pick(random, "", "", "cpuManagerPolicy: none,", "cpuManagerPolicy: static,"), pick(random, "", "", "systemReserved: {memory: 1Gi}", "systemReserved: {memory: 9Gi}"))
			n.server.Pods = slices.Concat(slices.Repeat([]corev1.Pod{{ObjectMeta: ofDaemonSet}}, random.IntN(4)), make([]corev1.Pod, random.IntN(4)))
			n.server.State.Disruption = api.Disruption(pick(random, "auto", "auto", "auto", "drain"))
			foreseen := n.foresee(spec)

			runs, drain := n.runs, n.status.DesiredDrain
			name := n.ask(spec)
			n.settle()
			did := nodeplan.Restart
			switch {
			case n.status.Current != name && n.status.Reason.Code == api.CodePreflightFailed:
				did = nodeplan.Refuse
			case n.runs == runs:
				did = nodeplan.None
			case n.status.DesiredDrain != drain:
				did = nodeplan.Drain
			}
			if seen[did]++; did != foreseen.Action {
				n.failf("for %s the node foresaw %+v, and then chose %s", spec, foreseen, did)
			}
		}
		if len(seen) != 4 {
			t.Errorf("the changes have led only to %v", seen)
		}
	})
}

func TestForesightNamesThePodsTheLossAndWhatStandsInTheWay(t *testing.T) {
	onNode(t, withConfig, func(n *node) {
		n.edit(basePath, baseConfig+"staticPodURL: https://admin:secret@pods.example\n")
		n.apply(numbered(9, ""))
		n.server.Pods = []corev1.Pod{{ObjectMeta: ofDaemonSet}, {ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web"}}}
		const spec = "kubeletConfig: {maxPods: 1, staticPodURL: 'https://other.example', systemReserved: {memory: 3Gi}}"
		says := func(answer nodeplan.Answer, phrases ...string) {
			t.Helper()
			for _, phrase := range phrases {
				if text := fmt.Sprintf("%+v", answer); !strings.Contains(text, phrase) || strings.Contains(text, "secret") {
					t.Errorf("want %q, and no password, in %s", phrase, text)
				}
			}
		}
		says(n.foresee(spec), "Action:drain", "Evicts:[shop/web]", "{Path:maxPods Old:9 New:1}", "Allocatable:map[cpu:7m memory:-2Gi pods:-8]")
		says(n.foresee(spec, api.Finding{Message: "a key is gone"}), "Action:wait", "a key is gone", "Old:9 New:1")

		n.ask(numbered(8, ""))
		n.reach(txn.Gating)
		says(n.foresee(spec), "another change is under way", "Old:9 New:1")
	})
}
