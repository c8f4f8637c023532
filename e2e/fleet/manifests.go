package fleet

import (
	"fmt"
	"strings"

	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelet-agent/kubelet-agent/api"
)

// Kind is one of the two kinds of config.
type Kind struct{ schema.GroupVersionKind }

// The two kinds.
var (
	KubeletConfig     = Kind{mcfgv1.GroupVersion.WithKind("KubeletConfig")}
	LiveKubeletConfig = Kind{schema.GroupVersionKind{Group: api.Group, Version: "v1", Kind: "LiveKubeletConfig"}}
)

// Workers is the label of the pool worker, as a selector's matchLabels takes it.
const Workers = `pools.operator.machineconfiguration.openshift.io/worker: ""`

// Config returns a manifest. The labels and kubelet's fields are in YAML's flow style.
func (k Kind) Config(name, poolLabels, fields string) string {
	return fmt.Sprintf(`---
apiVersion: %s
kind: %s
metadata: {name: %s}
spec:
  machineConfigPoolSelector: {matchLabels: {%s}}
  kubeletConfig: {%s}
`, k.GroupVersion(), k.Kind, name, poolLabels, fields)
}

// Resource names the kind for kubectl and for the dynamic client.
func (k Kind) Resource() schema.GroupVersionResource {
	return k.GroupVersion().WithResource(strings.ToLower(k.Kind) + "s")
}

// Pool returns the manifest of a custom pool that inherits from worker, and does not soak.
func Pool(name, labels string) string {
	return fmt.Sprintf(`---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: %[1]s
  labels: {%[2]s}
  annotations: {kubelet-agent.io/soak: 0s}
spec:
  machineConfigSelector:
    matchExpressions: [{key: machineconfiguration.openshift.io/role, operator: In, values: [worker, %[1]s]}]
  nodeSelector: {matchLabels: {node-role.kubernetes.io/%[1]s: ""}}
`, name, labels)
}

// OperatorsCRD is the one by which the product knows that the Machine Config Operator is there.
const OperatorsCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: controllerconfigs.machineconfiguration.openshift.io}
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: ControllerConfig, plural: controllerconfigs}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
`
