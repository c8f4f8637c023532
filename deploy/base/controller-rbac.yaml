apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubelet-agent-controller
  namespace: kubelet-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-agent-controller
rules:
  # Rendering.
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [kubeletconfigs, machineconfigpools]
    verbs: [get, list, watch]
  - apiGroups: [kubelet-agent.io]
    resources: [livekubeletconfigs]
    verbs: [get, list, watch]
  - apiGroups: [kubelet-agent.io]
    resources: [livekubeletconfigs/status]
    verbs: [patch]
  # Telling whether the Machine Config Operator is there.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [controllerconfigs.machineconfiguration.openshift.io]
    verbs: [get, list, watch]
  # Rollout and drain.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [machineconfiguration.openshift.io]
    resources: [machineconfigpools/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # Why a canary's logs cannot be read.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list]
  # The webhook configurations, which the Namespace owns. RBAC cannot limit
  # "create" to a name.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kubelet-agent]
    # On OpenShift, only who may delete an object may restore its owner.
    verbs: [get, list, watch, update, delete]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kubelet-agent]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubelet-agent-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubelet-agent-controller}
subjects:
  - {kind: ServiceAccount, name: kubelet-agent-controller, namespace: kubelet-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-agent-controller
  namespace: kubelet-agent
rules:
  # The controller's own image, for the probes.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
  # Revisions, rollout records, pins and histories.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, delete]
  # The webhook's certificate.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [kubelet-agent-webhook]
    verbs: [get, list, watch, update]
  # Leader election.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [kubelet-agent-controller]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-agent-controller
  namespace: kubelet-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-agent-controller}
subjects:
  - {kind: ServiceAccount, name: kubelet-agent-controller, namespace: kubelet-agent}
