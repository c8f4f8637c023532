package labtest

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Median is the middle one of a benchmark's samples.
func Median(samples []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(samples))[len(samples)/2]
}

// Compare alternates between a baseline and its subject. It reports both medians, and returns
// the baseline's. Round 0 is reported apart: only a node's first change reloads systemd.
func Compare(b *testing.B, baseline, subject func(round int) time.Duration) time.Duration {
	const (
		rounds = 11
		// pause lets the last restart's work end before the next is timed.
		pause = 2500 * time.Millisecond
	)
	var bare, agent []time.Duration
	for round := range 1 + rounds {
		time.Sleep(pause)
		bare = append(bare, baseline(round))
		time.Sleep(pause)
		agent = append(agent, subject(round))
	}
	bareMedian, agentMedian := Median(bare[1:]), Median(agent[1:])
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(bareMedian.Seconds(), "bare-s")
	b.ReportMetric(agentMedian.Seconds(), "agent-s")
	b.ReportMetric(agentMedian.Seconds()/bareMedian.Seconds(), "agent/bare")
	b.ReportMetric(agent[0].Seconds(), "first-s")
	return bareMedian
}

// UntilShown times a change of maxPods, from the moment that change returns until the
// Node's status shows it.
func (n *Node) UntilShown(maxPods int, change func() time.Time) time.Duration {
	n.lab.t.Helper()
	watch, err := n.lab.Client.CoreV1().Nodes().Watch(ctx, metav1.ListOptions{
		FieldSelector: "metadata.name=" + n.Name, ResourceVersion: n.Object().ResourceVersion,
		TimeoutSeconds: new(int64(Patience.Seconds())),
	})
	n.lab.must(err)
	defer watch.Stop()
	shown := make(chan time.Time, 1)
	go func() {
		defer close(shown)
		for event := range watch.ResultChan() {
			if node, ok := event.Object.(*corev1.Node); ok && node.Status.Capacity.Pods().Value() == int64(maxPods) {
				shown <- time.Now()
				return
			}
		}
	}()
	began := change()
	at, ok := <-shown
	if !ok {
		n.lab.t.Fatalf("the Node never showed %d pods", maxPods)
	}
	return at.Sub(began)
}

// EditAndRestart is [Node.UntilShown] for an admin who is logged in to an RHCOS node.
func (n *Node) EditAndRestart(maxPods int) time.Duration {
	n.lab.t.Helper()
	return n.UntilShown(maxPods, func() time.Time {
		return time.Unix(0, n.Number(fmt.Sprintf(
			"date +%%s%%N; sed -i 's/^maxPods:.*/maxPods: %d/' /etc/kubernetes/kubelet.conf; systemctl restart kubelet", maxPods)))
	})
}

// CPUTime is how long the threads of one of the node's processes have run.
func (n *Node) CPUTime(pid string) time.Duration {
	n.lab.t.Helper()
	return time.Duration(n.Number("cat /proc/" + pid + `/task/*/schedstat | awk '{ sum += $1 } END { printf "%.0f", sum }'`))
}
