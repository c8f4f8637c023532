apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machineconfigs.machineconfiguration.openshift.io
spec:
  group: machineconfiguration.openshift.io
  scope: Cluster
  names: {kind: MachineConfig, listKind: MachineConfigList, plural: machineconfigs, singular: machineconfig, shortNames: [mc]}
  versions:
    - name: v1
      served: true
      storage: true
      additionalPrinterColumns:
        - {name: KubeletConfig, type: string, jsonPath: '.metadata.ownerReferences[?(@.kind=="KubeletConfig")].name'}
        - {name: IgnitionVersion, type: string, jsonPath: .spec.config.ignition.version}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: MachineConfig shows what one KubeletConfig sets on one pool. It is only a view, and is never applied.
          type: object
          properties:
            apiVersion: {type: string}
            kind: {type: string}
            metadata: {type: object}
            spec:
              description: The fields that the KubeletConfig sets, beside an empty Ignition config.
              type: object
              x-kubernetes-preserve-unknown-fields: true
