package mutate

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-agent/kubelet-agent/e2e/labtest"
	"github.com/kubelet-agent/kubelet-agent/internal/dev/lab"
)

// The labels of a group of nodes (a pool or a bench), and of the pods that live on each.
const (
	groupLabel    = "example.com/group"
	residentLabel = "example.com/resident"
)

// residents are the workloads of every node: one of each class of service.
var residents = []struct{ kind, name, container string }{
	{"DaemonSet", "network", `resources: {}`},
	{"DaemonSet", "logs", `resources: {requests: {cpu: 10m, memory: 16Mi}}`},
	{"StatefulSet", "database", `resources: {limits: {cpu: 200m, memory: 64Mi}}, readinessProbe: {exec: {command: ["true"]}, timeoutSeconds: 10}`},
}

// addResidents gives each of a group's nodes one pod of each workload, until the test ends.
func addResidents(t *testing.T, l *labtest.Lab, group string, nodes int) {
	var manifests strings.Builder
	for _, r := range residents {
		var replicas string
		if r.kind == "StatefulSet" {
			replicas = fmt.Sprintf("replicas: %d\n  podManagementPolicy: Parallel", nodes)
		}
		fmt.Fprintf(&manifests, `---
apiVersion: apps/v1
kind: %[1]s
metadata: {name: %[2]s}
spec:
  %[3]s
  selector: {matchLabels: {%[4]s: %[2]s}}
  template:
    metadata: {labels: {%[4]s: %[2]s}}
    spec:
      nodeSelector: {%[5]s: %[6]s}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {%[4]s: %[2]s}}}
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: %[7]q, %[8]s}]
`, r.kind, group+"-"+r.name, replicas, residentLabel, groupLabel, group, lab.BusyboxImage, r.container)
	}
	t.Cleanup(func() { l.Delete(manifests.String()) })
	l.Apply(manifests.String())
}
