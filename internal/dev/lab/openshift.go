package lab

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kubelet-agent/kubelet-agent/internal/mco"
)

// The kinds of OpenShift's other operators that deploy/openshift holds.
//
//go:embed openshift-kinds.yaml
var openshiftKinds string

// RenderedConfig is the name of the MachineConfig that the pool of a role is on.
func RenderedConfig(role string) string {
	return "rendered-" + role + "-5f0c1d7e3b9a48c2a6d4e8f1b7c3905d"
}

func mcoAnnotations(role string) map[string]string {
	config := RenderedConfig(role)
	return map[string]string{
		mco.AnnotationCurrentConfig:     config,
		mco.AnnotationDesiredConfig:     config,
		mco.AnnotationState:             mco.StateDone,
		mco.Group + "/reason":           "",
		mco.Group + "/desiredDrain":     "uncordon-" + config,
		mco.Group + "/lastAppliedDrain": "uncordon-" + config,
	}
}

// imitateOpenShift installs OpenShift's own CRDs, and the two built-in pools as
// they are when the Machine Config Operator has nothing to do.
func (l *Lab) imitateOpenShift(ctx context.Context) error {
	l.sayf("installing OpenShift's CRDs and pools")
	checkout, err := Checkout()
	if err != nil {
		return err
	}
	download := exec.CommandContext(ctx, "go", "mod", "download", "-json", "github.com/openshift/api")
	download.Dir = checkout
	out, err := Output(download)
	if err != nil {
		return err
	}
	var module struct{ Dir string }
	if err := json.Unmarshal([]byte(out), &module); err != nil {
		return fmt.Errorf("finding github.com/openshift/api: %w", err)
	}
	args := []string{"create", "--validate=false", "--filename=-"}
	for _, name := range []string{"controllerconfigs-Default", "kubeletconfigs-Default", "machineconfigpools-SelfManagedHA", "machineconfigs"} {
		args = append(args, "--filename="+filepath.Join(module.Dir,
			"machineconfiguration/v1/zz_generated.crd-manifests/0000_80_machine-config_01_"+name+".crd.yaml"))
	}
	if err := l.kubectlWithInput(ctx, openshiftKinds, args...); err != nil {
		return err
	}
	if err := l.awaitCRDs(ctx); err != nil {
		return err
	}
	for _, role := range []string{"master", "worker"} {
		if err := l.createPool(ctx, role); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lab) createPool(ctx context.Context, role string) error {
	count := 0
	for _, spec := range l.Options.Nodes {
		if spec.Role() == role {
			count++
		}
	}
	var conditions []string
	for _, kind := range []string{"RenderDegraded", "NodeDegraded", "Degraded", "Updated", "Updating"} {
		status := map[bool]string{true: "True", false: "False"}[kind == "Updated"]
		conditions = append(conditions, fmt.Sprintf(`{type: %s, status: %q, reason: "", message: "", lastTransitionTime: %q}`,
			kind, status, time.Now().UTC().Format(time.RFC3339)))
	}
	pool := fmt.Sprintf(`
apiVersion: %[1]s/v1
kind: MachineConfigPool
metadata:
  name: %[2]s
  labels: {%[1]s/mco-built-in: "", pools.operator.%[1]s/%[2]s: ""}
spec:
  configuration: {name: %[3]s}
  machineConfigSelector: {matchLabels: {%[1]s/role: %[2]s}}
  nodeSelector: {matchLabels: {node-role.kubernetes.io/%[2]s: ""}}
  paused: false
`, mco.Group, role, RenderedConfig(role))
	status := fmt.Sprintf(`status: {observedGeneration: 1, configuration: {name: %s}, conditions: [%s],
  machineCount: %[3]d, readyMachineCount: %[3]d, updatedMachineCount: %[3]d, unavailableMachineCount: 0, degradedMachineCount: 0}`,
		RenderedConfig(role), strings.Join(conditions, ", "), count)
	if err := l.kubectlWithInput(ctx, pool, "create", "--validate=false", "--filename=-"); err != nil {
		return err
	}
	return run(l.Kubectl(ctx, "patch", "machineconfigpool", role, "--subresource=status", "--type=merge", "--patch="+status))
}
