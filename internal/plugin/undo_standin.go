package plugin

import (
	"context"
	"errors"
	"fmt"
	"slices"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
	"github.com/kubelet-agent/kubelet-agent/internal/rollout"
)

// standIn rolls one pool out as the controller would, with the same code and the same
// conditional writes. It runs no probe, so it can take a pool only to a proved revision.
type standIn struct {
	*clients
	pool   string
	roller *rollout.Roller
}

func newStandIn(c *clients, pool string) *standIn {
	return &standIn{clients: c, pool: pool, roller: rollout.New(rollout.Options{
		Cached: uncached{c}, Core: c.core.CoreV1(), Leases: c.core.CoordinationV1(),
		Events: &events.FakeRecorder{}, // which drops them
		Resync: func(string) {},        // the next step is never far
	})}
}

// step syncs the pool once, and takes each of its drains one step further.
func (s *standIn) step(ctx context.Context, pin record.Pin) error {
	if rec, err := s.record(ctx, s.pool); err != nil {
		return err
	} else if rec == nil || !rec.IsProved(pin.Revision) {
		return finalError{fmt.Errorf("%s needs a canary, which only the controller can judge; %s", pin.Revision, controllerHint)}
	}
	input, err := s.resolve(ctx)
	if err != nil {
		return err
	}
	if !pin.Holds(input.Target) {
		return finalError{errors.New("the configs have changed, which ends this undo; only the controller can roll them out")}
	}
	_, err = s.roller.Sync(ctx, input)
	for _, node := range slices.Concat(input.Nodes, input.Contested) {
		if rollout.InHandshake(node) {
			_, drainErr := s.roller.Drain(ctx, node.Name)
			err = errors.Join(err, drainErr)
		}
	}
	return err
}

func (s *standIn) resolve(ctx context.Context) (input rollout.Pool, err error) {
	if input.BesideMCO, err = s.besideMCO(ctx); err != nil {
		return input, err
	}
	all, err := s.inventory(ctx)
	if err != nil {
		return input, err
	}
	if err := requirePool(s.pool, all.poolNames()); err != nil {
		return input, err
	}
	present, err := all.parse(input.BesideMCO)
	if err != nil {
		return input, err
	}
	i := slices.IndexFunc(all, func(o unstructured.Unstructured) bool {
		return o.GetKind() == resource.KindPool && o.GetName() == s.pool
	})
	if input.Object, err = typedPool(&all[i]); err != nil {
		return input, err
	}
	input.Inputs, input.Rendered = all.digest(), rollout.Describe(present, present.Render(s.pool))

	membership := pool.NewMembership(present.Pools, present.BesideMCO)
	err = s.eachNode(ctx, func(node *corev1.Node) {
		switch pools := membership.Of(node.Labels); {
		case !slices.Contains(pools, s.pool):
		case len(pools) == 1:
			input.Nodes = append(input.Nodes, rollout.TrimNode(node))
		default:
			input.Contested = append(input.Contested, rollout.TrimNode(node))
		}
	})
	return input, err
}

func typedPool(o *unstructured.Unstructured) (*mcfgv1.MachineConfigPool, error) {
	typed := &mcfgv1.MachineConfigPool{}
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, typed)
}

// uncached is a [rollout.Cluster] that asks the API server each time.
type uncached struct{ *clients }

func (u uncached) ConfigMap(ctx context.Context, name string) (*corev1.ConfigMap, error) {
	return u.core.CoreV1().ConfigMaps(api.Namespace).Get(ctx, name, metav1.GetOptions{})
}

func (u uncached) ConfigMaps(ctx context.Context) ([]corev1.ConfigMap, error) {
	list, err := u.core.CoreV1().ConfigMaps(api.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return list.Items, nil
}

func (u uncached) Node(ctx context.Context, name string) (*corev1.Node, error) {
	return u.core.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{})
}

func (u uncached) HasSeveralNodes(ctx context.Context) (bool, error) {
	list, err := u.core.CoreV1().Nodes().List(ctx, metav1.ListOptions{Limit: 2})
	return err == nil && len(list.Items) > 1, err
}

func (u uncached) PatchPoolStatus(ctx context.Context, name string, patch []byte) (*mcfgv1.MachineConfigPool, error) {
	patched, err := u.dynamic.Resource(poolResource).Patch(ctx, name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err != nil {
		return nil, err
	}
	return typedPool(patched)
}
