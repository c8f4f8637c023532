package kubelet

import (
	"reflect"
	"slices"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// Cache holds the latest overlays. An idle agent asks for the same one at each
// step, and a change for the same two. Parsing would be most of what either costs.
type Cache struct {
	// Size is how many it holds.
	Size    int
	entries []cacheEntry
}

type cacheKey struct {
	revision api.Revision
	config   kubeletconfig.Base
	size     kubeletconfig.Size
}

type cacheEntry struct {
	key     cacheKey
	overlay Overlay
}

func (c *Cache) get(key cacheKey) (Overlay, bool) {
	for i, e := range slices.Backward(c.entries) {
		if string(e.key.revision.KubeletConfig) == string(key.revision.KubeletConfig) && reflect.DeepEqual(e.key, key) {
			c.entries = append(slices.Delete(c.entries, i, i+1), e)
			return e.overlay, true
		}
	}
	return Overlay{}, false
}

func (c *Cache) put(key cacheKey, o Overlay) {
	c.entries = append(c.entries, cacheEntry{key, o})
	c.entries = slices.Delete(c.entries, 0, max(0, len(c.entries)-c.Size))
}
