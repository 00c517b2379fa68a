# The password is the key `password` of the Secret `redis`.
apiVersion: v1
kind: Service
metadata: {name: redis}
spec:
  selector: {app: mulligan-redis}
  ports: [{port: 6379}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: redis}
spec:
  serviceName: redis
  selector: {matchLabels: {app: mulligan-redis}}
  template:
    metadata: {labels: {app: mulligan-redis}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, fsGroup: 999}
      containers:
        - name: redis
          image: redis:7.2
          command: [redis-server]
          args: [--dir, /data, --appendonly, "yes", --appendfsync, always, --maxmemory, 2gb,
                 --maxmemory-policy, noeviction, --requirepass, $(REDISCLI_AUTH)]
          env:
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: redis, key: password}}
          # No liveness probe: it could kill Redis while it replays a long log.
          readinessProbe:
            exec: {command: [sh, -c, redis-cli ping | grep -q PONG]}
            periodSeconds: 5
          resources:
            requests: {cpu: "1", memory: 4Gi} # twice maxmemory, for rewriting the log
            limits: {memory: 4Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: 10Gi}}
