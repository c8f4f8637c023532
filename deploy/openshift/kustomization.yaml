# For OpenShift, beside the Machine Config Operator. It brings none of OpenShift's CRDs.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - ../crds/live
  - scc.yaml
  - service-monitor.yaml
  - alerts.yaml
patches:
  - patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: kubelet-agent
        labels:
          # OpenShift would otherwise compute the pod security labels itself.
          security.openshift.io/scc.podSecurityLabelSync: "false"
        annotations:
          # A cluster's default node selector would keep the DaemonSet off some nodes.
          openshift.io/node-selector: ""
  - patch: |
      apiVersion: v1
      kind: Namespace
      metadata:
        name: kubelet-agent-probe
        labels:
          security.openshift.io/scc.podSecurityLabelSync: "false"
        annotations:
          # Kubelet would reject a probe on a node that the default selector does not match.
          openshift.io/node-selector: ""
  # From 4.14 this keeps a constraint of higher priority from taking the pod.
  - patch: |
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: kubelet-agent, namespace: kubelet-agent}
      spec:
        template:
          metadata:
            annotations:
              openshift.io/required-scc: privileged
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: kubelet-agent-controller, namespace: kubelet-agent}
      spec:
        template:
          metadata:
            annotations:
              openshift.io/required-scc: restricted-v2
