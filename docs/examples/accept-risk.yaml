# Hardening that turns kubectl logs and exec off on the workers. The annotation says
# that this is meant, so the canary is not asked for a pod's log.
apiVersion: kubelet-agent.io/v1
kind: LiveKubeletConfig
metadata:
  name: no-exec
  annotations:
    kubelet-agent.io/accept-risk: enableDebuggingHandlers
spec:
  machineConfigPoolSelector:
    matchLabels:
      pools.operator.machineconfiguration.openshift.io/worker: ""
  kubeletConfig:
    enableDebuggingHandlers: false
