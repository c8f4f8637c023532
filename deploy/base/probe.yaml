# A canary proves itself by running a pod here. The controller may create pods nowhere else.
apiVersion: v1
kind: Namespace
metadata:
  name: kubelet-agent-probe
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/audit: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-agent-controller
  namespace: kubelet-agent-probe
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  # Why a probe did not start.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-agent-controller
  namespace: kubelet-agent-probe
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-agent-controller}
subjects:
  - {kind: ServiceAccount, name: kubelet-agent-controller, namespace: kubelet-agent}
---
# A canary's heartbeat.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-agent-controller
  namespace: kube-node-lease
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-agent-controller
  namespace: kube-node-lease
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-agent-controller}
subjects:
  - {kind: ServiceAccount, name: kubelet-agent-controller, namespace: kubelet-agent}
