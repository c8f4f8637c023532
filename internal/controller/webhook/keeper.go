package webhook

import (
	"context"
	"errors"
	"fmt"
	"time"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/flowcontrol"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/controller/catalog"
	"github.com/kubelet-agent/kubelet-agent/internal/names"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
)

const (
	// renewalCheck is short beside the four months in which a certificate is due.
	renewalCheck = time.Hour
	// If another program keeps changing what the keeper restores, the fight slows to one round a second.
	fightRoundsPerSecond, fightBurst = 1, 100
	longestRetry                     = 10 * time.Second
)

// keeper holds the Secret and both configurations at what they should be. It
// compares their live content, and remembers nothing, so it also undoes what
// was done while no controller ran.
type keeper struct {
	client    client.Client
	reader    client.Reader
	besideMCO bool
	rounds    flowcontrol.RateLimiter
}

func setUpKeeper(mgr manager.Manager, besideMCO bool) error {
	only := reconcile.Request{NamespacedName: client.ObjectKey{Name: names.Webhooks}}
	wake := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{only}
	})
	return builder.ControllerManagedBy(mgr).Named("webhook").
		WithOptions(controller.Options{
			RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, longestRetry),
		}).
		WatchesRawSource(source.Func(func(_ context.Context, q workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			q.Add(only) // at first there is nothing to watch
			return nil
		})).
		Watches(&corev1.Secret{}, wake).
		Watches(&registration.ValidatingWebhookConfiguration{}, wake).
		Watches(&registration.MutatingWebhookConfiguration{}, wake).
		Watches(&mcfgv1.MachineConfigPool{}, wake, builder.WithPredicates(
			predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Complete(keeper{
			client: mgr.GetClient(), reader: mgr.GetAPIReader(), besideMCO: besideMCO,
			rounds: flowcontrol.NewTokenBucketRateLimiter(fightRoundsPerSecond, fightBurst),
		})
}

func (k keeper) Reconcile(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
	err := k.rounds.Wait(ctx)
	if err == nil {
		err = k.keepAll(ctx)
	}
	// After a conflict the cache is behind, and the event that it has yet to see wakes the keeper.
	if err != nil && !record.Overtaken(err) {
		return reconcile.Result{}, err
	}
	return reconcile.Result{RequeueAfter: renewalCheck}, nil
}

func (k keeper) keepAll(ctx context.Context) error {
	var namespace corev1.Namespace
	if err := k.reader.Get(ctx, client.ObjectKey{Name: api.Namespace}, &namespace); err != nil {
		return fmt.Errorf("reading namespace %s: %w", api.Namespace, err)
	}
	if namespace.DeletionTimestamp != nil {
		return nil
	}

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: api.Namespace, Name: names.WebhookService}, Type: corev1.SecretTypeTLS}
	err := k.keep(ctx, "Secret", secret, func() (err error) {
		secret.Data, err = renew(secret.Data, time.Now())
		return err
	})
	if err != nil {
		return err
	}

	// The configurations are in no manifest, so it is the namespace that takes them along when it goes.
	owners := []metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: namespace.Name, UID: namespace.UID}}
	v := &registration.ValidatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: names.Webhooks}}
	m := &registration.MutatingWebhookConfiguration{ObjectMeta: metav1.ObjectMeta{Name: names.Webhooks}}
	return errors.Join(
		k.keep(ctx, "ValidatingWebhookConfiguration", v, func() error {
			v.OwnerReferences, v.Webhooks = owners, validating(secret.Data[caCertKey], k.besideMCO)
			return nil
		}),
		k.keep(ctx, "MutatingWebhookConfiguration", m, func() error {
			ca := secret.Data[caCertKey]
			pools, err := catalog.Pools(ctx, k.client)
			m.OwnerReferences, m.Webhooks = owners, append(mutating(ca, k.besideMCO), nodeWebhooks(ca, pools, k.besideMCO)...)
			return err
		}),
	)
}

// keep reads o, has set change it, and writes it only if that made a difference.
func (k keeper) keep(ctx context.Context, kind string, o client.Object, set func() error) error {
	result, err := controllerutil.CreateOrUpdate(ctx, k.client, o, func() error {
		o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{"app.kubernetes.io/managed-by": names.Controller}))
		return set()
	})
	if err != nil {
		return fmt.Errorf("keeping %s %s: %w", kind, o.GetName(), err)
	}
	if result != controllerutil.OperationResultNone {
		log.FromContext(ctx).Info(fmt.Sprintf("%s %s %s", result, kind, o.GetName()))
	}
	return nil
}
