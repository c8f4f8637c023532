// Package kubelet knows how this node starts kubelet, and what a revision comes to
// there: the files that carry it, and the traces that kubelet leaves when it runs it.
//
// It learns all of that from the real unit. No distribution's config paths are built
// in, because they contradict each other: /etc/kubernetes/kubelet.conf is the config
// on OpenShift, and the kubeconfig under kubeadm.
//
// It writes nothing. Of this module it imports api, files, systemd, kubeletconfig,
// and the agent's host, sizing and state.
package kubelet
