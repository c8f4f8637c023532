// Package kubelet tests what package kubeletconfig assumes about kubelet (its
// defaults, its flags and its rules) against the real one.
package kubelet

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
	"github.com/kubelet-agent/kubelet-agent/internal/kubeletconfig"
)

func TestMain(m *testing.M) { labtest.Main(m, lab.Options{}) }

const (
	mainFile   = "/run/trial/kubelet.conf"
	dropInFile = "/run/trial/conf.d/50.conf"
	header     = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
)

// labFlags let kubelet run in a container, and let the test ask it for its config.
var labFlags = []string{
	"--fail-swap-on=false", "--feature-gates=KubeletInUserNamespace=true", "--authorization-mode=AlwaysAllow",
	"--client-ca-file=/etc/kubernetes/pki/ca.crt", "--container-runtime-endpoint=unix:///run/containerd/containerd.sock",
}

// bench is a node whose kubelet is started once for each config on trial.
type bench struct {
	*labtest.Node
	version string
}

func newBench(t *testing.T, kubernetes string) bench {
	// The configs on trial leave cgroupDriver at kubelet's default, so the runtime must use that driver too.
	node := labtest.Get(t).AddNode(lab.NodeSpec{Layout: lab.Kubeadm, Kubernetes: kubernetes, CgroupDriver: lab.CgroupfsDriver})
	node.WriteFile("/etc/systemd/system/kubelet.service.d/90-trial.conf", `[Service]
Restart=no
KillSignal=SIGKILL
StandardOutput=file:/run/trial/log
EnvironmentFile=/run/trial/env
ExecStart=
ExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf --node-ip=`+node.Raw.Address()+` --config=`+mainFile+` $TRIAL
`)
	node.Sh("systemctl daemon-reload; mkdir -p /run/trial/conf.d")
	return bench{node, node.Sh("kubelet --version")}
}

// base describes a kubelet with that main file, the lab's flags, and these.
func (b bench) base(main string, flags ...string) kubeletconfig.Base {
	return kubeletconfig.Base{
		Main: kubeletconfig.File{Path: mainFile, Content: []byte(main)},
		Args: slices.Concat(labFlags, flags), Version: b.version,
	}
}

// started is logged after the last step of kubelet's start that can fail.
const started = "Starting Kubelet Plugin Manager"

// launch starts kubelet afresh, and waits until it has exited or logged a line
// that holds until. It returns kubelet's last errors, or "" if it still runs.
func (b bench) launch(base kubeletconfig.Base, until string) string {
	const seconds = 30 // a start takes one on a quiet machine
	args, dropIn := base.Args, ""
	if len(base.DropIns) > 0 {
		args, dropIn = append(slices.Clone(args), "--config-dir=/run/trial/conf.d"), string(base.DropIns[0].Content)
	}
	write := func(name, content string) string { return "cat >" + name + " <<'END'\n" + content + "\nEND\n" }
	return b.Sh("systemctl stop kubelet; rm -f /var/lib/kubelet/*_manager_state; : >/run/trial/log\n" +
		write(mainFile, string(base.Main.Content)) + write(dropInFile, dropIn) + write("/run/trial/env", "TRIAL="+strings.Join(args, " ")) +
		fmt.Sprintf(`systemctl start kubelet
			pid=$(systemctl show --value --property MainPID kubelet) deadline=$(($(date +%%s) + %d))
			while [ -e /proc/$pid ]; do
				if grep -q %q /run/trial/log || [ $(date +%%s) -gt $deadline ]; then exit; fi
				sleep 0.05
			done
			echo "exited: $(grep -aE '^(E|F|panic|Error|\{.*"err")' /run/trial/log | tail -n 10 | cut -c -400)"`, seconds, until))
}

// run starts kubelet, and returns the config that it says it runs.
func (b bench) run(t *testing.T, base kubeletconfig.Base) (config kubeletconfig.Config, err error) {
	if exit := b.launch(base, started); exit != "" {
		return config, fmt.Errorf("kubelet %s", exit)
	}
	labtest.Eventually(t, "kubelet to answer", func() error {
		raw, failure := b.RawConfigz()
		if failure == nil {
			return json.Unmarshal(raw, &config)
		}
		if b.Property("kubelet", "MainPID") == "0" {
			err = fmt.Errorf("kubelet exited after its start: %s", b.Sh("grep -a ^E /run/trial/log | tail -n 10"))
			return nil
		}
		return failure
	})
	return config, err
}

// adjusted are the fields that kubelet itself changes after reading its config.
var adjusted = map[string]string{
	"tlsCertFile":       "kubelet signs a certificate of its own if it is given none",
	"tlsPrivateKeyFile": "kubelet makes that certificate's key",

	"logging.options.json.splitStream": "kubelet resets it to its flag's default",
}

// differences lists where kubelet's config is not the expected one, except
// for the fields that it adjusts and those excused.
func differences(expected, running kubeletconfig.Config, excused ...string) []string {
	var found []string
	for _, c := range kubeletconfig.Diff(expected, running) {
		omitted := c.Old == "[]" && c.New == "" // configz leaves out an empty list
		if adjusted[c.Path] == "" && !omitted && !slices.Contains(excused, c.Path) {
			found = append(found, fmt.Sprintf("%s is %q, not %q", c.Path, c.New, c.Old))
		}
	}
	return found
}
