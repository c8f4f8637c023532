package history

import (
	"fmt"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/pool"
	"github.com/kubelet-agent/kubelet-agent/internal/pool/record"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// maxOrigins bounds the configs of one pool whose changes a history attributes.
const maxOrigins = 1000

// Cause is one thing that somebody did.
type Cause struct {
	Action Action `json:"action"`
	// Object is "Kind/name". An undo has none.
	Object string `json:"object,omitempty"`
	// By is empty if it is not known who, as when the webhook was away.
	By string `json:"by,omitempty"`
}

// Action is the kind of a [Cause].
type Action string

// The actions. A config is added when it comes to reach the pool, and removed when it
// no longer does, but still exists.
const (
	Added    Action = "added"
	Changed  Action = "changed"
	Removed  Action = "removed"
	Deleted  Action = "deleted"
	Undo     Action = "undo"
	Unpinned Action = "unpinned"
)

// String reads as a clause.
func (c Cause) String() string {
	text := string(c.Action)
	if c.Object != "" {
		text = fmt.Sprintf("%s %s", c.Object, c.Action)
	}
	if c.By != "" {
		text += " by " + c.By
	}
	return text
}

// Origins are the objects that a pool was rendered from.
type Origins struct {
	Pool    Origin   `json:"pool"`
	Configs []Origin `json:"configs,omitempty"`
	// all are the cluster's configs, also those that do not reach the pool.
	all []resource.Config
}

// Origin is one version of an object.
type Origin struct {
	Name   string    `json:"name"`
	UID    types.UID `json:"uid"`
	Digest string    `json:"digest"`
	by     string
}

// OriginsOf returns the origins of a rendering of one of the cluster's pools.
func OriginsOf(c pool.Cluster, r pool.Rendering) Origins {
	origin := func(name string, o *metav1.ObjectMeta) Origin {
		return Origin{name, o.UID, record.Inputs([]metav1.Object{o}), o.Annotations[api.AnnotationChangedBy]}
	}
	o := Origins{all: c.Configs}
	if i := slices.IndexFunc(c.Pools, func(p resource.Pool) bool { return p.Name == r.Pool }); i >= 0 {
		// Only a pool's labels and its selector of parents decide which configs reach it.
		p := c.Pools[i]
		o.Pool = origin(resource.KindPool+"/"+r.Pool, &p.ObjectMeta)
		o.Pool.Digest = fmt.Sprint(p.Labels, metav1.FormatLabelSelector(p.MachineConfigSelector))
	}
	for _, l := range r.Layers[:min(len(r.Layers), maxOrigins)] {
		o.Configs = append(o.Configs, origin(l.Config.Source(), &l.Config.ObjectMeta))
	}
	return o
}

func (o Origins) names() (names []string) {
	for _, config := range o.Configs {
		names = append(names, config.Name)
	}
	return names
}

// since returns what has been done to get from before to o, deletions first.
func (o Origins) since(before Origins, deletions func() Deletions) (causes []Cause) {
	// An edit of the pool can bring configs in or leave them out, with no doing of their authors.
	poolChanged := before.Pool.Digest != "" && before.Pool.Digest != o.Pool.Digest
	unlessPool := func(by string) string {
		if poolChanged {
			return ""
		}
		return by
	}
	digests := map[types.UID]string{}
	for _, config := range before.Configs {
		digests[config.UID] = config.Digest
	}
	for _, config := range o.Configs {
		if digest, known := digests[config.UID]; !known {
			causes = append(causes, Cause{Added, config.Name, unlessPool(config.by)})
		} else if digest != config.Digest {
			causes = append(causes, Cause{Changed, config.Name, config.by})
		}
		delete(digests, config.UID)
	}

	var deleted []Cause
	deletions = sync.OnceValue(deletions)
	for _, config := range before.Configs {
		if _, gone := digests[config.UID]; !gone {
			continue
		}
		if i := slices.IndexFunc(o.all, func(c resource.Config) bool { return c.UID == config.UID }); i >= 0 {
			causes = append(causes, Cause{Removed, config.Name, unlessPool(o.all[i].Annotations[api.AnnotationChangedBy])})
		} else {
			deleted = append(deleted, Cause{Deleted, config.Name, deletions().by(config.UID)})
		}
	}
	if poolChanged {
		causes = append(causes, Cause{Changed, o.Pool.Name, o.Pool.by})
	}
	return append(deleted, causes...)
}
