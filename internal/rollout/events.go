package rollout

import (
	"context"
	"strings"

	"github.com/go-logr/logr"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"

	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

// announce records the turning points between two of a pool's records.
func (r *Roller) announce(ctx context.Context, pool *mcfgv1.MachineConfigPool, was, is *record.Record) {
	if was == nil {
		was = &record.Record{}
	}
	say := func(kind, reason, message string) { emit(ctx, r.events, pool, kind, reason, message) }
	if c := is.Canary; c != nil && (was.Canary == nil || was.Canary.Node != c.Node || was.Canary.Attempt != c.Attempt) {
		say(corev1.EventTypeNormal, "CanaryStarted", "node "+c.Node+" is the canary of "+is.Target)
	}
	if was.Canary != nil && !was.IsProved(is.Target) && is.IsProved(is.Target) {
		say(corev1.EventTypeNormal, "RevisionProved", "canary "+was.Canary.Node+" has proved "+is.Target)
	}
	if is.Halt != nil && (was.Halt == nil || was.Attempt != is.Attempt) {
		say(corev1.EventTypeWarning, "RolloutHalted", is.Halt.String())
	}
	if was.Settled != "" && was.Settled != is.Settled {
		say(corev1.EventTypeNormal, "RolloutCompleted", "all nodes have "+is.Settled)
	}
}

// emit writes an Event, and the same to the log.
func emit(ctx context.Context, recorder events.EventRecorder, about runtime.Object, kind, reason, message string) {
	const maxNote = 1024 // bytes; the API server refuses more
	logr.FromContextOrDiscard(ctx).Info(message, "event", reason)
	note := strings.ToValidUTF8(message[:min(len(message), maxNote)], "")
	recorder.Eventf(about, nil, kind, reason, "Rollout", "%s", note)
}
