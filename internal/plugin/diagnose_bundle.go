package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/fleet"
	"github.com/kubelet-agent/kubelet-agent/internal/fleet/bundle"
	"github.com/kubelet-agent/kubelet-agent/internal/version"
)

// hostDir is the directory of a bundle that the agent fills.
const hostDir = "host"

// gather never fails: what cannot be reached is listed in the bundle.
func (c *clients) gather(ctx context.Context, asker fleet.Client, object *corev1.Node) *bundle.Bundle {
	n, b := newNode(object), bundle.New()
	var host, configz fleet.Answer[[]byte]
	var asking sync.WaitGroup
	asking.Go(func() { host = asker.Download(ctx, n.toAsk, "bundle") })
	asking.Go(func() { configz = asker.AskKubelets(ctx, []fleet.Node{n.toAsk}, "configz")[0] })

	object = object.DeepCopy()
	object.ManagedFields = nil
	delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	addJSON(b, "node.json", object, nil)
	events, err := c.allEvents(ctx, n.name)
	addJSON(b, "events.json", events, err)
	pools, err := c.poolsOf(ctx, n.name)
	addJSON(b, "pools.json", pools, err)
	b.Add("plugin-version.txt", []byte(version.String()+"\n"), nil)

	asking.Wait()
	b.Add("configz.json", configz.Value, silence(configz))
	if err = silence(host); err == nil {
		err = b.Merge(hostDir, host.Value)
	}
	if err != nil {
		b.Add(hostDir+"/", nil, fmt.Errorf("%w; for the agent's verdicts, the journals, the units and the config files, run `kubelet-agent bundle FILE` on the node", err))
	}
	return b
}

func silence(answer fleet.Answer[[]byte]) error {
	if answer.NoAnswer == "" {
		return nil
	}
	return errors.New(noAnswer + ": " + answer.NoAnswer)
}

func addJSON[T any](b *bundle.Bundle, name string, value T, err error) {
	data, marshalErr := json.Marshal(value)
	b.Add(name, data, errors.Join(err, marshalErr))
}

// poolsOf returns the status of a node's pool, or of all that contest it.
func (c *clients) poolsOf(ctx context.Context, node string) ([]poolStatus, error) {
	all, err := survey{clients: c}.take(ctx, func([]poolStatus) bool { return true })
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(all.Pools, func(p poolStatus) bool {
		return !slices.ContainsFunc(all.Nodes, func(n nodeStatus) bool { return n.Name == node && slices.Contains(n.Pools, p.Name) })
	}), nil
}
