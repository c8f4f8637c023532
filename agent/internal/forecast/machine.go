package forecast

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/kubelet"
	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

// checkMachine checks what kubelet does only after the point at which its rehearsal ends, or that a
// boot changes.
func (s start) checkMachine() {
	// What only a change needs is left out, such as the list of pods' logs.
	facts := kubelet.ReadFacts(s.files, s.base.Layout, kubelet.Overlay{}).Facts
	s.checkSwap()
	s.checkSysctls(facts)
	s.checkCheckpoints()

	c := s.overlay.Effective.Typed()
	var problems []string
	for _, p := range kubeletconfig.Misfits(s.overlay.Effective, s.answer.Uses.Version, facts) {
		problems = append(problems, p.String())
	}
	for _, enforced := range c.EnforceNodeAllocatable {
		cgroup := map[string]string{"system-reserved": c.SystemReservedCgroup, "kube-reserved": c.KubeReservedCgroup}[strings.TrimSuffix(enforced, "-compressible")]
		if cgroup != "" && !kubelet.CgroupExists(s.files, cgroup) && !s.plan.boots(filepath.Base(cgroup)) {
			problems = append(problems, fmt.Sprintf("it enforces %s on the cgroup %s, which does not exist", enforced, cgroup))
		}
	}
	for _, problem := range problems {
		s.reject(problem)
	}
}

// reject is for a fault of kubelet's config that the agent has found, and not kubelet.
func (s start) reject(problem string) {
	s.find(api.Finding{Code: api.CodeConfigRejected, Subject: s.suspect(""), Message: "kubelet will exit: " + problem})
}

// checkCheckpoints compares the policies with those that kubelet has noted. It rewrites these files
// as pods come and go, so they are not among the sources.
func (s start) checkCheckpoints() {
	c := s.overlay.Effective.Typed()
	for _, checkpoint := range []struct{ name, policy string }{
		{kubelet.CPUCheckpoint, c.CPUManagerPolicy}, {kubelet.MemoryCheckpoint, c.MemoryManagerPolicy},
	} {
		path := filepath.Join(s.base.RootDir, checkpoint.name)
		content, err := os.ReadFile(path)
		var noted struct {
			Policy string `json:"policyName"`
		}
		if err != nil || s.service.DeletesAtStart(checkpoint.name) || json.Unmarshal(content, &noted) == nil && noted.Policy == checkpoint.policy {
			continue
		}
		s.find(api.Finding{
			Code: api.CodeCheckpointMismatch, Subject: path, Healed: true, Fix: "drain the node, and remove " + path + " just before the restart",
			Message: fmt.Sprintf("kubelet will exit: %s is damaged, or not for the policy %s", path, checkpoint.policy),
		})
	}
}
