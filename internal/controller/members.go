package controller

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-agent/kubelet-agent/internal/pool"
)

// members indexes the Nodes by pool. A rollout syncs its pool at each change to
// a Node, and must not match thousands of them against selectors each time.
type members struct {
	mu         sync.RWMutex
	basis      string // the versions of the pools that membership was made from
	membership pool.Membership
	nodes      map[string]*member
	byPool     map[string]map[string]*member
}

type member struct {
	node  *corev1.Node
	pools []string // several if they contest the node
}

func newMembers() *members {
	return &members{nodes: map[string]*member{}, byPool: map[string]map[string]*member{}}
}

// use sorts the Nodes into these pools, unless they are the same as last time.
func (m *members) use(c pool.Cluster) {
	versions := map[string]string{}
	for _, p := range c.Pools {
		versions[p.Name] = fmt.Sprint(p.UID, "/", p.Generation)
	}
	basis := fmt.Sprint(versions) // which sorts by key

	m.mu.Lock()
	defer m.mu.Unlock()
	if basis == m.basis {
		return
	}
	m.basis, m.membership = basis, pool.NewMembership(c.Pools, c.BesideMCO)
	clear(m.byPool)
	for _, entry := range m.nodes {
		m.index(entry)
	}
}

// set notes a new or changed Node, and returns the pools that it is in or has left.
func (m *members) set(node *corev1.Node) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	if known := m.nodes[node.Name]; known != nil && maps.Equal(known.node.Labels, node.Labels) {
		known.node = node
		return known.pools
	}
	left := m.unindex(node.Name)
	entry := &member{node: node}
	m.nodes[node.Name] = entry
	m.index(entry)
	return slices.Concat(left, entry.pools)
}

// remove forgets a Node, and returns the pools that it has left.
func (m *members) remove(name string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.unindex(name)
}

// of returns a pool's Nodes, and those that it contests with another, in no order.
func (m *members) of(name string) (nodes, contested []*corev1.Node) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	nodes = make([]*corev1.Node, 0, len(m.byPool[name]))
	for _, entry := range m.byPool[name] {
		if len(entry.pools) == 1 {
			nodes = append(nodes, entry.node)
		} else {
			contested = append(contested, entry.node)
		}
	}
	return nodes, contested
}

func (m *members) index(entry *member) {
	entry.pools = m.membership.Of(entry.node.Labels)
	for _, name := range entry.pools {
		if m.byPool[name] == nil {
			m.byPool[name] = map[string]*member{}
		}
		m.byPool[name][entry.node.Name] = entry
	}
}

func (m *members) unindex(node string) []string {
	entry := m.nodes[node]
	if entry == nil {
		return nil
	}
	delete(m.nodes, node)
	for _, name := range entry.pools {
		delete(m.byPool[name], node)
	}
	return entry.pools
}
