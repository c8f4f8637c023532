package kubelet

import "github.com/kubelet-agent/kubelet-agent/agent/internal/state"

// Unit is the name of kubelet's unit.
const Unit = "kubelet.service"

// The agent's files. None of them lets a revision outlast a boot, so a node that
// comes up without a working agent runs its base config.
const (
	MergedPath   = state.RunDir + "/kubelet.conf"
	FlagsPath    = state.RunDir + "/kubelet.env"
	OverridePath = "/run/systemd/system/" + Unit + ".d/" + dropInName
	TmpfilesPath = "/etc/tmpfiles.d/kubelet-agent.conf"

	// dropInName sorts last, among the unit's drop-ins and in --config-dir.
	dropInName = "zz-kubelet-agent.conf"
)
