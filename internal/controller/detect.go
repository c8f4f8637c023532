package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/mco"
	"github.com/kubelet-agent/kubelet-agent/internal/wake"
)

// mcoCRD exists only where the Machine Config Operator runs.
const mcoCRD = mco.OwnResource + "." + mco.Group

// openShiftConfig is served by every OpenShift cluster, a hosted one too.
const openShiftConfig = "config.openshift.io/v1"

const (
	detectInterval = time.Second
	detectTimeout  = 10 * time.Second
)

// detector tells a standalone cluster from one with the Machine Config Operator.
// A wrong guess would have two controllers fight over every pool, so there is no default.
type detector struct {
	crds      metadata.ResourceInterface
	discovery discovery.DiscoveryInterface
	log       *zap.Logger
}

func newDetector(config *rest.Config, log *zap.Logger) (*detector, error) {
	objects, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.Timeout = detectTimeout
	kinds, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	return &detector{crds: objects.Resource(crds), discovery: kinds, log: log}, nil
}

func describeKind(besideMCO bool) string {
	if besideMCO {
		return "beside the Machine Config Operator"
	}
	return "standalone"
}

// await returns once the kind of cluster is known and the API serves what the
// controller reads, or when ctx ends.
func (d *detector) await(ctx context.Context) (besideMCO, known bool) {
	for said := ""; ctx.Err() == nil; wake.Sleep(ctx, detectInterval) {
		besideMCO, _, err := d.detect(ctx)
		if err == nil {
			err = d.checkKinds(besideMCO)
		}
		if err == nil {
			return besideMCO, true
		}
		if err.Error() != said && ctx.Err() == nil {
			said = err.Error()
			d.log.Warn("waiting, and writing nothing", zap.Error(err))
		}
	}
	return false, false
}

// detect also returns the options that watch for the next change.
func (d *detector) detect(ctx context.Context) (besideMCO bool, next metav1.ListOptions, err error) {
	ctx, cancel := context.WithTimeout(ctx, detectTimeout)
	defer cancel()
	next.FieldSelector = "metadata.name=" + mcoCRD
	list, err := d.crds.List(ctx, next)
	if err != nil {
		return false, next, fmt.Errorf("cannot tell whether the Machine Config Operator runs here: %w", err)
	}
	next.ResourceVersion = list.ResourceVersion
	return len(list.Items) > 0, next, nil
}

func (d *detector) checkKinds(besideMCO bool) error {
	for _, kind := range []schema.GroupVersionKind{
		catalog.LiveKubeletConfig, catalog.KubeletConfig, catalog.MachineConfigPool, catalog.MachineConfig,
	} {
		served, err := d.discovery.ServerResourcesForGroupVersion(kind.GroupVersion().String())
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("looking for the CRD of %s: %w", kind.Kind, err)
		}
		if err != nil || !slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind }) {
			return d.explainMissing(kind.Kind, besideMCO)
		}
	}
	return nil
}

// explainMissing never advises the standalone manifests on OpenShift, whose CRDs they would take.
func (d *detector) explainMissing(kind string, besideMCO bool) error {
	if besideMCO {
		return fmt.Errorf("the CRD of %s is not installed; beside the Machine Config Operator, install the openshift manifests", kind)
	}
	switch _, err := d.discovery.ServerResourcesForGroupVersion(openShiftConfig); {
	case err == nil:
		return errors.New("this is OpenShift without the Machine Config Operator, as with a hosted control plane, and kubelet-agent " +
			"does not support that; remove kubelet-agent, and configure kubelet through the NodePool")
	case !apierrors.IsNotFound(err):
		return fmt.Errorf("the CRD of %s is not installed, and whether this is OpenShift is unknown: %w", kind, err)
	}
	return fmt.Errorf("the CRD of %s is not installed; without the Machine Config Operator, install the standalone manifests", kind)
}

// watch returns errStartOver when the kind of cluster has changed, or may no
// longer be read. An outage changes nothing, for nothing can be written during one.
func (d *detector) watch(ctx context.Context, was bool) error {
	for ; ctx.Err() == nil; wake.Sleep(ctx, detectInterval) {
		is, next, err := d.detect(ctx)
		switch {
		case apierrors.IsForbidden(err):
			return fmt.Errorf("%w; %w", err, errStartOver)
		case err != nil:
			continue
		case is != was:
			return fmt.Errorf("the cluster is now %s; %w", describeKind(is), errStartOver)
		}
		// Any event, or the end of the watch, is only a signal to list again.
		if events, err := d.crds.Watch(ctx, next); err == nil {
			<-events.ResultChan()
			events.Stop()
		}
	}
	return nil
}
