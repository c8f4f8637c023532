package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/utils/ptr"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/cli"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// phasePending is the phase of a pool whose record is about an older change.
const phasePending record.Phase = "Pending"

type overview struct {
	Pools []poolStatus `json:"pools"`
	Nodes []nodeStatus `json:"nodes"`
	Notes []string     `json:"notes,omitempty"`
}

type poolStatus struct {
	Name      string        `json:"name"`
	Phase     record.Phase  `json:"phase"`
	Message   string        `json:"message,omitempty"`
	Target    string        `json:"target,omitempty"`
	Attempt   int64         `json:"attempt,omitempty"`
	Pinned    string        `json:"pinned,omitempty"`
	SoakEnds  time.Time     `json:"soakEnds,omitzero"`
	Counts    record.Counts `json:"counts"`
	Notes     []record.Note `json:"notes,omitempty"`
	MoreNotes int           `json:"moreNotes,omitempty"`
	// Wait is set while the pool waits for its window, or for another pool.
	Wait api.Reason `json:"wait,omitzero"`
	// Undone is the revision that the configs render, if an undo keeps the pool from it.
	Undone string `json:"undone,omitempty"`
	// Down lists the nodes that a change may have put out of service.
	Down []string `json:"down,omitempty"`
	// refused says that the pool's configs are refused. The phase of a pinned pool does not show that.
	refused bool
}

type nodeStatus struct {
	Name string `json:"name"`
	// Pools has one name, unless the node is in no pool or is contested.
	Pools   []string   `json:"pools"`
	Ready   bool       `json:"ready"`
	State   api.State  `json:"state,omitempty"`
	Current string     `json:"current,omitempty"`
	Desired string     `json:"desired,omitempty"`
	Reason  api.Reason `json:"reason,omitzero"`
	// LogLevel is there while the node has a temporary log level, or a request for one.
	LogLevel api.LogLevelStatus `json:"logLevel,omitzero"`
}

func statusCommand(c *cluster) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [POOL] [--watch]",
		Short: "Show how far each pool's rollout has come, and what it waits for",
		Long: `Show how far each pool's rollout has come, and what it waits for.

UNAVAILABLE counts the nodes that are being updated, NotReady or cordoned. A rollout
waits while that count is at MAX-UNAVAILABLE. The revision (empty) sets no field, so
its nodes run their base config. A pool is Pending until the controller has seen the
latest change to any config or pool.

The exit status is 1 if a pool is Halted or its configs are refused. It is also 1 if a
node has been NotReady or under pressure since a change that has ended. With --watch,
it is 0 only if every pool ends as Updated with its configs before the timeout, which
a pool does not after an undo.`,
		Example: `  # All pools and nodes
  kubectl kubelet status

  # In a pipeline: apply, and wait until the workers have it
  kubectl apply -f max-pods.yaml
  kubectl kubelet status worker --watch --timeout 30m`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: c.complete(poolNames),
	}
	output := cli.AddOutputFlag(cmd)
	watching := cmd.Flags().BoolP("watch", "w", false, "follow the rollout until it ends")
	timeout := cmd.Flags().Duration("timeout", 0, "with --watch, give up after this long; 0 means never")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *timeout < 0 || *timeout > 0 && !*watching {
			return cli.Usagef("--timeout takes a positive duration, and goes with --watch")
		}
		clients, err := c.connect()
		if err != nil {
			return err
		}
		s := survey{clients: clients, only: strings.Join(args, "")}
		if *watching {
			return watch(cmd, output, *timeout, poolStatus.runsItsConfigs, func(ctx context.Context) (overview, error) { return s.take(ctx, allEnded) })
		}
		result, err := s.take(cmd.Context(), func([]poolStatus) bool { return true })
		if err != nil {
			return err
		}
		return show(cmd, output, result, !slices.ContainsFunc(result.Pools, poolStatus.failed))
	}
	return cmd
}

// survey looks at one pool, or at all.
type survey struct {
	*clients
	only string
}

// take reads the pools' progress and, if withNodes says so, their nodes too,
// which in a large cluster cost far more.
func (s survey) take(ctx context.Context, withNodes func([]poolStatus) bool) (f overview, err error) {
	all, err := s.inventory(ctx)
	if err != nil {
		return f, err
	}
	names, digest := all.poolNames(), all.digest()
	if s.only != "" || len(names) == 0 {
		if err := requirePool(s.only, names); err != nil {
			return f, err
		}
		names = []string{s.only}
	}
	for _, name := range names {
		rec, err := s.record(ctx, name)
		if err != nil {
			return overview{}, err
		}
		pin, err := s.pin(ctx, name)
		if err != nil {
			return overview{}, err
		}
		status := newPoolStatus(name, rec, digest)
		if status.Phase != phasePending && status.Pinned != ptr.Deref(pin, record.Pin{}).Revision {
			status.markPending("the undo, or its end")
		}
		f.Pools = append(f.Pools, status)
	}
	if !withNodes(f.Pools) {
		return f, nil
	}
	besideMCO, err := s.besideMCO(ctx)
	if err != nil {
		return overview{}, err
	}
	present, err := all.parse(besideMCO)
	if err != nil {
		return overview{}, err
	}
	nodes, err := s.nodes(ctx)
	f.add(present, nodes, s.only)
	return f, err
}

func newPoolStatus(name string, rec *record.Record, digest string) poolStatus {
	if rec == nil {
		return poolStatus{Name: name, Phase: phasePending, Message: "waiting for the controller to see this pool; if this lasts, " + controllerHint}
	}
	s := poolStatus{
		Name: name, Phase: rec.Status.Phase, Message: rec.Status.Message, Target: rec.Target, Attempt: rec.Attempt, Pinned: rec.Status.Pinned,
		SoakEnds: rec.Status.SoakEnds, Counts: rec.Status.Counts, Notes: rec.Status.Notes, MoreNotes: rec.Status.MoreNotes,
		Wait: rec.Status.Wait, Undone: rec.Status.Undone, Down: rec.Down, refused: rec.Status.RenderError != "",
	}
	if rec.Status.Inputs != digest {
		s.markPending("the latest change")
	} else if !strings.Contains(s.Message, rec.Status.RenderError) { // the message of a halt comes first
		s.Message += "; " + rec.Status.RenderError
	}
	return s
}

func (s *poolStatus) markPending(what string) {
	s.Phase, s.Message, s.SoakEnds, s.Wait = phasePending, "waiting for the controller to see "+what, time.Time{}, api.Reason{}
}

func (s poolStatus) failed() bool {
	return s.Phase == record.PhaseHalted || s.Phase == record.PhaseInvalid || s.updated() && (len(s.Down) > 0 || s.refused)
}

func (s poolStatus) updated() bool { return s.Phase == record.PhaseUpdated }

// arrived reports whether the pool has its target, which may be an undo's.
func (s poolStatus) arrived() bool { return s.updated() && !s.failed() }

// runsItsConfigs is what a pipeline asks after it has applied them.
func (s poolStatus) runsItsConfigs() bool { return s.arrived() && s.Undone == "" }

// add puts in the nodes, and what the pools' records cannot know.
func (f *overview) add(present pool.Cluster, nodes []node, only string) {
	membership := pool.NewMembership(present.Pools, present.BesideMCO)
	f.Nodes = []nodeStatus{}
	for _, n := range nodes {
		pools := membership.Of(n.labels)
		if only != "" && !slices.Contains(pools, only) {
			continue
		}
		f.Nodes = append(f.Nodes, nodeStatus{
			Name: n.name, Pools: orEmpty(pools), Ready: n.Ready,
			State: n.State, Current: n.Current, Desired: n.Desired.Revision, Reason: n.Reason, LogLevel: n.logLevel,
		})
		// A change of a node's labels is not in the record's digest.
		for i, s := range f.Pools {
			if s.updated() && slices.Equal(pools, []string{s.Name}) && !sameContent(n.Current, s.Target) {
				f.Pools[i].markPending("that node " + n.name + " lacks the pool's revision")
			} else if s.Phase == record.PhaseIncomplete && n.released(s.Notes) {
				f.Pools[i].markPending("that node " + n.name + " is no longer held")
			}
		}
	}
	for i, verdict := range present.Review() {
		if verdict.Pools == nil {
			f.Notes = append(f.Notes, fmt.Sprintf("%s is not in force: %s", present.Configs[i].Source(), verdict.Unselected))
		}
	}
}

// sameContent counts having no revision as having the empty one.
func sameContent(current, target string) bool {
	return current == target || api.IsEmptyRevisionName(target) && (current == "" || api.IsEmptyRevisionName(current))
}
