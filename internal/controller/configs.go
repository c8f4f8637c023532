package controller

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

const (
	// statusDelay lets the canary's writes go first, and a directory of configs arrive as one change.
	statusDelay = 100 * time.Millisecond
	// A status stays far below the size limit of an object, whatever the config holds.
	maxMessageLength = 4096
	maxOverrides     = 256
)

// configs writes what only people read: each config's status and, standalone, the MachineConfigs.
type configs struct {
	client  client.Client
	cache   client.Reader
	catalog *catalog.Catalog
}

func setUpConfigs(mgr manager.Manager, c *catalog.Catalog, besideMCO bool) error {
	b := builder.ControllerManagedBy(mgr).Named("configs").
		WithOptions(controller.Options{RateLimiter: retries()}).
		Watches(&mcfgv1.MachineConfigPool{}, wakeAfter(statusDelay), builder.WithPredicates(inputChanged)).
		Watches(catalog.Object(catalog.KubeletConfig), wakeAfter(statusDelay)).
		Watches(catalog.Object(catalog.LiveKubeletConfig), wakeAfter(statusDelay))
	if !besideMCO {
		b = b.Watches(catalog.Object(catalog.MachineConfig), wakeAfter(statusDelay))
	}
	return b.Complete(configs{client: mgr.GetClient(), cache: mgr.GetCache(), catalog: c})
}

func (c configs) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	snapshot, err := c.catalog.Read(ctx)
	if err != nil {
		return reconcile.Result{}, err
	}
	var errs []error
	if !snapshot.BesideMCO {
		errs = append(errs, c.showMachineConfigs(ctx, snapshot))
	}
	for i, verdict := range snapshot.Review() {
		if config := snapshot.Configs[i]; !snapshot.Operated(config) {
			errs = append(errs, c.writeStatus(ctx, snapshot.ConfigObjects[i], config, verdict))
		}
	}
	return reconcile.Result{}, errors.Join(errs...)
}

func (c configs) writeStatus(ctx context.Context, object *unstructured.Unstructured, config resource.Config, v pool.Verdict) error {
	var stored struct {
		Status api.ConfigStatus `json:"status"`
	}
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &stored) != nil {
		stored.Status = api.ConfigStatus{} // another program wrote it, so it is replaced
	}
	status := statusOf(config, v, stored.Status.Conditions)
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
