package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/cached"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
	"github.com/kubelet-agent/kubelet-agent/internal/rollout"
)

const (
	// statusDelay lets the canary's writes go first, and a directory of configs arrive as one change.
	statusDelay = 100 * time.Millisecond
	// A status stays far below the size limit of an object, whatever the config holds.
	maxMessageLength = 4096
	maxOverrides     = 256
)

// configs writes what only people and their tools read: each config's status and, standalone, the MachineConfigs.
type configs struct {
	client  client.Client
	cache   client.Reader
	catalog *catalog.Catalog
	// reviewed is shared by the reconciler's copies. It has one worker.
	reviewed *review
}

// review saves each step of a rollout the rendering of every pool.
type review struct {
	inputs   string
	verdicts map[string]pool.Verdict // by source
}

// rolloutMoved asks only for the statuses.
var rolloutMoved = requestFor("rollouts")

func setUpConfigs(mgr manager.Manager, c *catalog.Catalog, besideMCO bool) error {
	isRecord := predicate.NewPredicateFuncs(func(o client.Object) bool { _, is := record.PoolOf(o.GetName()); return is })
	b := builder.ControllerManagedBy(mgr).Named("configs").
		WithOptions(controller.Options{RateLimiter: retries()}).
		Watches(&mcfgv1.MachineConfigPool{}, wakeAfter(statusDelay), builder.WithPredicates(inputChanged)).
		Watches(catalog.Object(catalog.KubeletConfig), wakeAfter(statusDelay)).
		Watches(catalog.Object(catalog.LiveKubeletConfig), wakeAfter(statusDelay)).
		Watches(&corev1.ConfigMap{}, requestAfter(rolloutMoved, statusDelay), builder.WithPredicates(isRecord))
	if !besideMCO {
		b = b.Watches(catalog.Object(catalog.MachineConfig), wakeAfter(statusDelay))
	}
	return b.Complete(configs{client: mgr.GetClient(), cache: mgr.GetCache(), catalog: c, reviewed: new(review)})
}

func (c configs) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	snapshot, err := c.catalog.Read(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	var errs []error
	if !snapshot.BesideMCO && request != rolloutMoved {
		errs = append(errs, c.showMachineConfigs(ctx, snapshot))
	}
	if c.reviewed.inputs != snapshot.Inputs {
		*c.reviewed = review{inputs: snapshot.Inputs, verdicts: snapshot.ReviewBySource()}
	}
	records := map[string]*record.Record{}
	for _, p := range snapshot.Pools {
		records[p.Name] = rollout.CachedRecord(ctx, cached.Cluster{Client: c.client}, p.Name)
	}
	for i, config := range snapshot.Configs {
		if verdict := c.reviewed.verdicts[config.Source()]; !snapshot.Operated(config) {
			errs = append(errs, c.writeStatus(ctx, snapshot.ConfigObjects[i], config, verdict, rolloutsOf(verdict, records, snapshot.Inputs)))
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

// rolloutsOf pairs a config's pools with their records. inputs is the digest of what the verdict rests on.
func rolloutsOf(v pool.Verdict, records map[string]*record.Record, inputs string) []poolRollout {
	rollouts := make([]poolRollout, len(v.Pools))
	for i, name := range v.Pools {
		rec := records[name]
		rollouts[i] = poolRollout{name: name, revision: v.Revisions[i], record: rec, behind: rec == nil || rec.Status.Inputs != inputs}
	}
	return rollouts
}

func (c configs) writeStatus(ctx context.Context, object *unstructured.Unstructured, config resource.Config, v pool.Verdict, rollouts []poolRollout) error {
	var stored struct {
		Status api.ConfigStatus `json:"status"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored) != nil {
		stored.Status = api.ConfigStatus{} // another program wrote it, so it is replaced
	}
	behind := slices.ContainsFunc(rollouts, func(p poolRollout) bool { return p.behind })
	if behind && mayStand(stored.Status, config, v, rollouts) {
		return nil
	}
	status := statusOf(config, v, rollouts, stored.Status.Conditions)
	if equality.Semantic.DeepEqual(status, stored.Status) {
		return nil
	}
	value, err := json.Marshal(status)
	if err != nil {
		return err
	}
	// The resource version keeps a verdict off a newer object than it is about.
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/metadata/resourceVersion","value":%q},{"op":"add","path":"/status","value":%s}]`,
		object.GetResourceVersion(), value)
	err = c.client.Status().Patch(ctx, object.DeepCopy(), client.RawPatch(types.JSONPatchType, patch))
	if err = ignoreStale(err); err != nil {
		return fmt.Errorf("writing the status of %s: %w", config.Source(), err)
	}
	return nil
}

// ignoreStale drops the errors that say that the cache is behind. The event
// that brings it up to date also wakes the reconciler.
func ignoreStale(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}
