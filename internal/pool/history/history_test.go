package history_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/history"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// config describes a config of the pool worker, or of another, whose UID is its name.
func config(name string, generation int, by, selects string) resource.Config {
	return resource.ParseConfig(fmt.Appendf(nil, `{"apiVersion": "kubelet-agent.io/v1", "kind": "LiveKubeletConfig",
		"metadata": {"name": %[1]q, "uid": %[1]q, "generation": %d, "annotations": {"kubelet-agent.io/changed-by": %q}},
		"spec": {"machineConfigPoolSelector": {"matchLabels": {"pools.operator.machineconfiguration.openshift.io/%s": ""}}, "logLevel": 3}}`,
		name, generation, by, selects), resource.Options{})
}

// story keeps a history only in its ConfigMap, as a controller that restarts at each step would.
type story struct {
	t  *testing.T
	cm corev1.ConfigMap
}

func (s *story) read() history.History {
	h, err := history.Read(&s.cm)
	if err != nil {
		s.t.Fatal(err)
	}
	return h
}

func (s *story) step(progress history.Progress, pin *record.Pin, configs ...resource.Config) {
	c := pool.Cluster{Pools: pool.Builtin(), Configs: configs}
	err := s.read().With(history.Moment{
		Time: time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC), Progress: progress, Pin: pin, Origins: new(history.OriginsOf(c, c.Render(pool.Worker))),
		Changes: func(from, to string) []kubeletconfig.Change {
			return []kubeletconfig.Change{{Path: "maxPods", New: kubeletconfig.Value(fmt.Sprintf("%q", from+to))}}
		},
		Deletions: func() history.Deletions {
			return history.Deletions{{UID: "a", By: "denied"}, {UID: "a", By: "cleaner"}}
		},
	}).Write(&s.cm)
	if err != nil {
		s.t.Fatal(err)
	}
}

func lines(h history.History) (all []string) {
	for _, e := range h.Entries {
		all = append(all, fmt.Sprint(e.Revision, " ", e.Outcome, " ", e.Causes, " ", len(e.Configs)))
	}
	return all
}

func TestHistorySaysWhoBroughtEachRevisionAndHowItEnded(t *testing.T) {
	s := &story{t: t}
	at := func(target string, outcome history.Outcome, left string) history.Progress {
		return history.Progress{Target: target, Outcome: outcome, Left: left}
	}
	a1, a2, a3, b := config("a", 1, "ci", "worker"), config("a", 2, "dev", "worker"), config("a", 3, "ops", "worker"), config("b", 1, "ci", "worker")
	s.step(at("r1", history.Updated, ""), nil, a1)
	s.step(at("r1", history.InProgress, ""), nil, a1)
	s.step(at("r2", history.Halted, ""), nil, a2)
	s.step(at("r3", history.InProgress, ""), nil, a3)
	s.step(at("r4", history.Updated, ""), nil, a3, b)
	s.step(at("r1", history.Updated, "r4"), &record.Pin{By: "on-call"}, a3, b)
	s.step(at("r4", history.Updated, ""), nil, a3, b)
	s.step(at("r4", history.Updated, ""), nil, b)
	s.step(at("r0", history.Updated, "r4"), nil, config("b", 2, "ops", "master"))
	want := []string{
		"r1 Updated [LiveKubeletConfig/a added by ci] 1",
		"r2 Halted [LiveKubeletConfig/a changed by dev] 1",
		"r3 Superseded [LiveKubeletConfig/a changed by ops] 1",
		"r4 Undone [LiveKubeletConfig/b added by ci] 2",
		"r1 Updated [undo by on-call] 1",
		"r4 Updated [unpinned] 2",
		"r4 Reverted [LiveKubeletConfig/a deleted by cleaner] 1",
		"r0 Updated [LiveKubeletConfig/b removed by ops] 0",
	}
	if diff := cmp.Diff(want, lines(s.read())); diff != "" {
		t.Error(diff)
	}
}

func TestHistoryIsBoundedInEntriesAndInSize(t *testing.T) {
	for length, wantAll := range map[int]bool{8: true, 10_000: false} {
		s, last := &story{t: t}, ""
		for i := range history.MaxEntries + 5 {
			last = fmt.Sprintf("%0*d", length, i)
			s.step(history.Progress{Target: last}, nil)
		}
		entries := s.read().Entries
		if size := len(fmt.Sprint(s.cm.Data)); (len(entries) == history.MaxEntries) != wantAll || entries[len(entries)-1].Revision != last || size > 1<<20 {
			t.Errorf("with names of %d characters, %d entries take %d bytes", length, len(entries), size)
		}
	}
}

func TestStoredHistoryOpensAndALaterOneIsRefused(t *testing.T) {
	data, err := os.ReadFile("testdata/history-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	s := &story{t: t, cm: corev1.ConfigMap{Data: map[string]string{"history.json": string(data)}}}
	if err := s.read().Write(&s.cm); err != nil || s.cm.Data["history.json"] != strings.TrimSpace(string(data)) {
		t.Errorf("it is written back as %s (%v)", s.cm.Data, err)
	}
	s.cm.Data["history.json"] = `{"version": 2}`
	if _, err := history.Read(&s.cm); !errors.Is(err, record.ErrNewer) {
		t.Errorf("got %v", err)
	}
}
