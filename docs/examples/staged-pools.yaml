# Two pools that inherit the workers' configs, so that one config for `worker`
# reaches all three. A node joins with:
#   kubectl label node NAME node-role.kubernetes.io/dev=
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: dev
  labels:
    pools.operator.machineconfiguration.openshift.io/dev: ""
spec:
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/dev: ""
  machineConfigSelector:
    matchExpressions:
      - key: machineconfiguration.openshift.io/role
        operator: In
        values: [worker, dev]
---
apiVersion: machineconfiguration.openshift.io/v1
kind: MachineConfigPool
metadata:
  name: infra
  labels:
    pools.operator.machineconfiguration.openshift.io/infra: ""
spec:
  nodeSelector:
    matchLabels:
      node-role.kubernetes.io/infra: ""
  machineConfigSelector:
    matchExpressions:
      - key: machineconfiguration.openshift.io/role
        operator: In
        values: [worker, infra]
