# A standing cluster for `jemsweep submit`, whose GPU workers scale from zero. See docs/cluster.md.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: jemsweep
spec:
  rayVersion: "2.61.0"  # the image's RAY_VERSION
  # KubeRay 1.6 or newer gives RAY_AUTH_MODE and RAY_AUTH_TOKEN to every Ray container.
  authOptions: {mode: token, secretName: jemsweep-token}
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300  # a new worker must fetch the data again
    securityContext: &unprivileged
      runAsNonRoot: true
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      seccompProfile: {type: RuntimeDefault}
  headGroupSpec:
    serviceType: ClusterIP
    rayStartParams:
      num-cpus: "0"  # so that no trial can take the driver down with it
    template:
      metadata:
        annotations:
          cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
      spec:
        containers:
          - name: ray-head
            image: &image registry.example.org/jemsweep:0.2.0  # yours, from docker/Dockerfile
            securityContext: *unprivileged
            envFrom:
              - secretRef: {name: jemsweep-env}
            env:
              - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "300"}  # time to checkpoint; Ray's own is 3 seconds
            resources:
              requests: {cpu: "2", memory: 8Gi}
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: *image
              securityContext: *unprivileged
              envFrom:
                - secretRef: {name: jemsweep-env}
              resources:
                requests: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
