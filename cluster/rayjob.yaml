# One sweep on a cluster of its own, which is deleted at the end. See docs/cluster.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: jemsweep-pneumonia
data:
  sweep.yaml: |
    name: pneumonia
    data: {path: "s3://bucket/data/pneumoniamnist.npz", size: 28}
    resources: {gpus: 1}  # no GPU can be seen until a trial has asked for one
    models:
      cnn: {method: classifier, network: wrn-10-2, epochs: 10, lr: {min: 1e-4, max: 1e-2, log: true}}
      jem: {method: jem, network: wrn-10-2, epochs: 10, lr: {min: 1e-5, max: 3e-3, log: true}}
---
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: pneumonia
spec:
  # Each retry gets a new cluster and runs this again, which goes on from the store.
  entrypoint: jemsweep run /sweep/sweep.yaml
  backoffLimit: 10
  submissionMode: K8sJobMode
  shutdownAfterJobFinishes: true
  submitterPodTemplate:
    spec:
      restartPolicy: Never
      containers:
        - name: submitter
          image: &image registry.example.org/jemsweep:0.2.0  # yours, from docker/Dockerfile
          securityContext: &unprivileged
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources:
            requests: {cpu: 200m, memory: 512Mi}
            limits: {cpu: "1", memory: 1Gi}
  rayClusterSpec:
    rayVersion: "2.61.0"  # the image's RAY_VERSION
    # KubeRay 1.6 or newer gives RAY_AUTH_MODE and RAY_AUTH_TOKEN to every Ray container, and to the submitter.
    authOptions: {mode: token, secretName: jemsweep-token}
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 300  # a new worker must fetch the data again
      securityContext: *unprivileged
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
              image: *image
              securityContext: *unprivileged
              envFrom:
                - secretRef: {name: jemsweep-env}
              env:
                - {name: RAY_JOB_STOP_WAIT_TIME_S, value: "300"}  # time to checkpoint; Ray's own is 3 seconds
                # Named, so that the pod does not start without it: the default store would go with the pod.
                - name: JEMSWEEP_STORE
                  valueFrom:
                    secretKeyRef: {name: jemsweep-env, key: JEMSWEEP_STORE}
              volumeMounts:
                - {name: sweep, mountPath: /sweep, readOnly: true}
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
          volumes:
            - name: sweep
              configMap: {name: jemsweep-pneumonia}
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
