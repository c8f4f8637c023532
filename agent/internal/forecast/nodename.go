package forecast

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/kubelet-agent/kubelet-agent/agent/internal/cluster"
	"github.com/kubelet-agent/kubelet-agent/api"
)

// checkName compares the name that kubelet will take with the one that it has.
func (s start) checkName() {
	if provider := s.base.Flag("cloud-provider"); s.base.Kubeconfig == "" || provider != "" && provider != "external" {
		return // a built-in provider chooses the name
	}
	hostname := s.files.Text(hostnamePath)
	name := strings.ToLower(cmp.Or(strings.TrimSpace(s.runningLayout().Flag("hostname-override")), hostname))
	if certified, isNode := cluster.CertifiedName(s.readCredentials().certificate); isNode {
		name = certified
	} else if s.running.MainPID == 0 {
		return
	}

	next, subject, fix := hostname, hostnamePath, "run `hostnamectl set-hostname "+name+"`"
	if override := strings.TrimSpace(s.base.Flag("hostname-override")); override != "" {
		next, subject, fix = override, s.suspect(""), "set --hostname-override to "+name
	} else if static := staticHostname(s.files.Text("/etc/hostname")); static != "" && s.when == api.OnReboot {
		next, subject = static, "/etc/hostname"
	} else if s.when == api.OnReboot {
		s.unchecked("the node's name after a boot: /etc/hostname has none, so the network will choose it")
	}
	if next = strings.ToLower(next); next != name {
		s.find(api.Finding{
			Code: api.CodeNodeNameMismatch, Subject: subject, Fix: fix,
			Message: fmt.Sprintf("kubelet will call this node %s, but its Node and its credentials are for %s", next, name),
		})
	}
}

// staticHostname reads /etc/hostname. The network replaces the name localhost.
func staticHostname(content string) string {
	for line := range strings.Lines(content) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			if first, _, _ := strings.Cut(line, "."); first == "localhost" {
				return ""
			}
			return line
		}
	}
	return ""
}
