package rollout

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/history"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/plan"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/schedule"
)

// This file settles which revision a pool is to have: what its configs render, unless
// that has a risk that nobody has accepted, or an undo has pinned another.

// Rendered is what a pool's configs come to.
type Rendered struct {
	// Target names the pool's revision, whose ConfigMap exists. It is empty if
	// the pool's configs do not render, and RenderError then says why.
	Target, RenderError string
	// Accepted lists the risks that the configs' authors mean. Unseen lists those of
	// the others that no check would catch.
	Accepted, Unseen []kubeletconfig.Risk
	Origins          history.Origins
	// Schedule says when the pool may take the target.
	Schedule schedule.Schedule
}

// Describe sums up a rendering of one of the cluster's pools.
func Describe(c pool.Cluster, r pool.Rendering) Rendered {
	d := Rendered{Schedule: schedule.Of(r.Pool, c.Pools)}
	if err := r.Err(); err != nil {
		d.RenderError = err.Error()
		return d
	}
	d.Target, d.Origins = r.Name, history.OriginsOf(c, r)
	for _, risk := range kubeletconfig.RisksOf(r.Revision) {
		if r.Accepts(risk.Field) {
			d.Accepted = append(d.Accepted, risk)
		} else if len(risk.Fails) == 0 {
			d.Unseen = append(d.Unseen, risk)
		}
	}
	return d
}

// settleTarget completes the input with what follows from the risks and from a pin.
func (r *Roller) settleTarget(ctx context.Context, in *plan.Input, pool Pool) (err error) {
	// Most pools have no risk, and need not read a revision.
	inForce := sync.OnceValues(func() ([]kubeletconfig.Risk, error) { return r.risks(ctx, revisionInForce(*in)) })
	isProved := func(revision string) bool { return in.Record != nil && in.Record.IsProved(revision) }
	if len(pool.Unseen) > 0 && !isProved(in.Target) && (in.Record == nil || in.Record.Target != in.Target) {
		known, err := inForce()
		if err != nil {
			return err
		}
		refuse(in, slices.DeleteFunc(slices.Clone(pool.Unseen), func(risk kubeletconfig.Risk) bool { return has(known, risk) }))
	}
	if in.Pin, err = r.pin(ctx, *in, pool.Uninstalling); err != nil {
		return err
	}

	target, accepted := in.Target, pool.Accepted
	if in.Pin != nil && !isProved(in.Pin.Revision) { // it was proved once, with these risks
		target = in.Pin.Revision
		if accepted, err = r.risks(ctx, target); err != nil {
			return err
		}
	}
	if len(accepted) == 0 || target == "" || isProved(target) {
		return nil
	}
	known, err := inForce()
	for _, risk := range accepted {
		if has(known, risk) {
			in.Expected = append(in.Expected, risk.Fails...)
		} else {
			in.Accepted = append(in.Accepted, risk.Fails...)
		}
	}
	return err
}

func has(risks []kubeletconfig.Risk, risk kubeletconfig.Risk) bool {
	return slices.ContainsFunc(risks, func(r kubeletconfig.Risk) bool { return r.Field == risk.Field && r.Value == risk.Value })
}

// refuse keeps a pool at the target that it has if the new one brings unseen risks. One
// that the pool runs already, perhaps from before it was known, is not among them.
func refuse(in *plan.Input, risks []kubeletconfig.Risk) {
	var harms, fields []string
	for _, risk := range risks {
		harms, fields = append(harms, fmt.Sprintf("%s is %s: %s", risk.Field, risk.Value, risk.Harm)), append(fields, risk.Field)
	}
	if harms != nil {
		in.Target = ""
		in.RenderError = fmt.Sprintf("%s. No canary would show that, so the change starts on no node; if you mean it, annotate the config with %s=%s",
			strings.Join(harms, "; "), api.AnnotationAcceptRisk, strings.Join(fields, ","))
	}
}

// risks returns none for a revision that is gone.
func (r *Roller) risks(ctx context.Context, name string) ([]kubeletconfig.Risk, error) {
	revision, err := r.revision(ctx, name)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	return kubeletconfig.RisksOf(revision), nil
}

// revisionInForce goes by the nodes only for a pool that has proved nothing yet.
func revisionInForce(in plan.Input) string {
	if in.Record != nil && len(in.Record.Proved) > 0 {
		return in.Record.LastProved(in.Pool)
	}
	if len(in.Nodes) == 0 || slices.ContainsFunc(in.Nodes, func(n *plan.Node) bool { return n.Current != in.Nodes[0].Current }) {
		return ""
	}
	return in.Nodes[0].Current
}

// revision reads a stored revision. No name stands for the empty one.
func (r *Roller) revision(ctx context.Context, name string) (api.Revision, error) {
	if name == "" || api.IsEmptyRevisionName(name) {
		return api.Revision{}, nil
	}
	cm, err := cachedOrLive(ctx, r.cached, r.core.ConfigMaps(api.Namespace), name)
	if err != nil {
		return api.Revision{}, fmt.Errorf("reading revision %s: %w", name, err)
	}
	return api.DecodeRevision(name, cm.Data[api.RevisionKey])
}
