package kubelet

import (
	"slices"

	"github.com/kubelet-agent/kubelet-agent/systemd"
)

// StarterUnit starts kubelet at each boot on EKS, where [Unit] is never enabled. It does so with
// a call to systemd, so no dependency leads to it.
const StarterUnit = "nodeadm-run.service"

// Starters lists the units that may ask for a start of kubelet, whose unit is k.
func Starters(k systemd.Unit) []string {
	starters := slices.Concat(k.WantedBy, k.RequiredBy)
	if k.FileState == "disabled" {
		starters = append(starters, StarterUnit)
	}
	return starters
}
