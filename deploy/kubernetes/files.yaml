# The volume for tasks and run folders, and a pod through which `kubectl cp` reaches it.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: mulligan-work}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: v1
kind: Pod
metadata: {name: mulligan-files}
spec:
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext: {runAsNonRoot: true, fsGroup: 10001}
  containers:
    - name: files
      image: mulligan
      command: [sleep, infinity]
      volumeMounts: [{name: work, mountPath: /work}]
  volumes: [{name: work, persistentVolumeClaim: {claimName: mulligan-work}}]
