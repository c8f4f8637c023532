package pool

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubelet-agent/kubelet-agent/internal/nodeview"
	"github.com/kubelet-agent/kubelet-agent/internal/resource"
)

// Membership tells which pool a node is in.
type Membership struct {
	selectors map[string]labels.Selector
	besideMCO bool
}

// NewMembership compiles the pools' node selectors.
func NewMembership(pools []resource.Pool, besideMCO bool) Membership {
	m := Membership{selectors: make(map[string]labels.Selector, len(pools)), besideMCO: besideMCO}
	for _, p := range pools {
		m.selectors[p.Name] = compile(p.NodeSelector)
	}
	return m
}

// Of returns the pool of a node with these labels: master before a custom pool
// before worker. It returns none for a node that no pool selects, and several,
// sorted, for one that custom pools contest, which is a member of none of them.
func (m Membership) Of(nodeLabels map[string]string) []string {
	if nodeLabels["kubernetes.io/os"] == "windows" {
		return nil // no agent can run there
	}
	withRole := nodeLabels
	if !m.besideMCO {
		withRole = implyRole(nodeLabels)
	}
	var pools []string
	for name, selector := range m.selectors {
		if selector.Matches(labels.Set(nodeLabels)) || selector.Matches(labels.Set(withRole)) {
			pools = append(pools, name)
		}
	}
	if slices.Contains(pools, Master) {
		return []string{Master}
	}
	if len(pools) > 1 {
		pools = slices.DeleteFunc(pools, func(name string) bool { return name == Worker })
		slices.Sort(pools)
	}
	return pools
}

// Candidates returns label selectors that between them match every member of a pool, for an
// API server, which knows of no implied roles. They also match nodes that another pool takes.
func Candidates(p resource.Pool, besideMCO bool) []*metav1.LabelSelector {
	if _, selects := compile(p.NodeSelector).Requirements(); !selects {
		return nil
	}
	selectors := []*metav1.LabelSelector{p.NodeSelector}
	if besideMCO {
		return selectors
	}
	lacks := func(key string) metav1.LabelSelectorRequirement {
		return metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpDoesNotExist}
	}
	// imply adds the nodes that have a role's label only by implication.
	imply := func(role string, when ...metav1.LabelSelectorRequirement) {
		s := p.NodeSelector.DeepCopy()
		delete(s.MatchLabels, role)
		s.MatchExpressions = slices.DeleteFunc(s.MatchExpressions, func(r metav1.LabelSelectorRequirement) bool { return r.Key == role })
		if len(s.MatchLabels) < len(p.NodeSelector.MatchLabels) || len(s.MatchExpressions) < len(p.NodeSelector.MatchExpressions) {
			s.MatchExpressions = append(append(s.MatchExpressions, lacks(role)), when...)
			selectors = append(selectors, s)
		}
	}
	imply(nodeview.LabelWorker, lacks(nodeview.LabelControlPlane), lacks(nodeview.LabelMaster))
	imply(nodeview.LabelMaster, metav1.LabelSelectorRequirement{Key: nodeview.LabelControlPlane, Operator: metav1.LabelSelectorOpExists})
	return selectors
}

// implyRole adds the role label that OpenShift would have given the node.
// kubeadm puts none on a worker, and calls the other role control-plane.
func implyRole(nodeLabels labels.Set) labels.Set {
	role := nodeview.LabelWorker
	if nodeview.IsControlPlane(nodeLabels) {
		role = nodeview.LabelMaster
	}
	withRole := make(labels.Set, len(nodeLabels)+1)
	maps.Copy(withRole, nodeLabels)
	withRole[role] = ""
	return withRole
}
