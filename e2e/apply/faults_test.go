package apply_test

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/api"
	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
)

// This file holds the faults that several tests inject, and the checks that go with them.

// beforeEachStart runs a script just before kubelet, on a layout with --config-dir. In the script,
// $maxPods is the value in that directory, or "base" if it has none. See [node.started].
func (n *node) beforeEachStart(script string) {
	n.t.Helper()
	n.WriteFile("/usr/local/bin/kubenswrapper", `#!/bin/sh
maxPods=$(cat `+configDir+`/*.conf 2>/dev/null | sed -n 's/^maxPods: //p')
echo "${maxPods:=base}" >>/run/started
`+script+`
exec "$@"
`)
}

// started returns the $maxPods of each start since [node.beforeEachStart], with spaces between.
func (n *node) started() string {
	n.t.Helper()
	return n.Sh("touch /run/started; xargs </run/started")
}

// reject makes kubelet exit on a revision with that maxPods, as an upgraded kubelet might, until /run/reject is removed.
func (n *node) reject(maxPods int) {
	n.t.Helper()
	n.Sh(fmt.Sprintf("echo %d >/run/reject", maxPods))
	n.beforeEachStart(`if grep -qsx "$maxPods" /run/reject; then echo "Error: this kubelet rejects the revision" >&2; exit 1; fi`)
}

// shortenRestartDelay keeps a crash loop from costing ten seconds for each exit.
func (n *node) shortenRestartDelay() {
	n.t.Helper()
	n.WriteFile("/etc/systemd/system/kubelet.service.d/quick.conf", "[Unit]\nStartLimitIntervalSec=0\n[Service]\nRestartSec=1\n")
	n.Sh("systemctl daemon-reload")
}

// These scripts take the API server from one node and bring it back, so other tests can go on using it.
const (
	apiRule    = "OUTPUT -p tcp --dport 443 -j REJECT --reject-with tcp-reset"
	blockAPI   = "iptables -w -C " + apiRule + " 2>/dev/null || iptables -w -I " + apiRule
	unblockAPI = "iptables -w -D " + apiRule + " 2>/dev/null || true"
)

// applyDuringOutage asks for a revision, and takes the API server away before the new kubelet starts.
func (n *node) applyDuringOutage(spec string) {
	n.t.Helper()
	n.holdBackStarts()
	n.ask(spec)
	n.until("[ -e /run/waiting ]")
	n.Sh(blockAPI + "; rm /run/wait")
}

// fallsBack expects the node to give up its committed revision for the base config.
func (n *node) fallsBack() {
	n.t.Helper()
	n.WaitState("the fallback", func(s api.NodeState) bool {
		return s.Current == "" && s.State == api.StateDegraded && s.Reason.Code == api.CodeRevisionLifted
	})
}

// neverBlamed checks that no Event blames a revision.
func (n *node) neverBlamed() {
	n.t.Helper()
	for _, event := range n.Events() {
		if code := api.Code(event.Reason); code == api.CodeRolledBack || code == api.CodeRevisionLifted {
			n.t.Errorf("a revision was blamed: %s", event.Message)
		}
	}
}

// staysUp checks that nothing restarts kubelet in the period.
func (n *node) staysUp(period time.Duration) {
	n.t.Helper()
	labtest.Consistently(n.t, period, "the same kubelet", n.Has("kubelet.service", "InvocationID", n.invocation()))
}

// statusSays waits until "kubelet-agent status" prints all the words.
func (n *node) statusSays(words ...string) {
	n.t.Helper()
	labtest.Eventually(n.t, "the status "+strings.Join(words, ", "), func() error {
		out, err := n.Try("kubelet-agent status") // It exits with 1 while anything is wrong.
		if missing := labtest.Says(out, words...); missing != nil {
			return errors.Join(missing, err)
		}
		return nil
	})
}
