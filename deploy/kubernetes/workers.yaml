# The metrics port opens once Redis has answered and a sandbox has been tried. The probes only
# connect to it, so that an outage of Redis restarts no worker that holds a paid reply.
apiVersion: apps/v1
kind: Deployment
metadata: {name: mulligan-model}
spec:
  selector: {matchLabels: {app: mulligan-model}}
  template:
    metadata:
      labels: {app: mulligan-model}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: worker
          image: mulligan
          args: [worker, --pool, model, --concurrency, "32", --metrics, "0.0.0.0:9100"]
          envFrom: [{secretRef: {name: provider}}]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: redis, key: password}}
            - {name: MULLIGAN_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
          ports: [{name: metrics, containerPort: 9100}]
          startupProbe: {tcpSocket: {port: metrics}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {tcpSocket: {port: metrics}, periodSeconds: 20}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
# bubblewrap makes namespaces and mounts a /proc, which a pod's default filters and masks forbid.
# So this pod runs without them, in a user namespace, and has no provider key.
apiVersion: apps/v1
kind: Deployment
metadata: {name: mulligan-sandbox}
spec:
  selector: {matchLabels: {app: mulligan-sandbox}}
  template:
    metadata:
      labels: {app: mulligan-sandbox}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9100"}
    spec:
      automountServiceAccountToken: false
      hostUsers: false
      shareProcessNamespace: true # the pod's first process then reaps orphans
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: Unconfined}
        appArmorProfile: {type: Unconfined}
      containers:
        - name: worker
          image: mulligan
          args: [worker, --pool, sandbox, --sandbox, bubblewrap, --metrics, "0.0.0.0:9100"]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: redis, key: password}}
            - {name: MULLIGAN_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
          ports: [{name: metrics, containerPort: 9100}]
          startupProbe: {tcpSocket: {port: metrics}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {tcpSocket: {port: metrics}, periodSeconds: 20}
          resources:
            # One evaluation runs for each core, and may take --sandbox-memory (2G).
            limits: {cpu: "2", memory: 6Gi}
          securityContext:
            procMount: Unmasked
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: tmp, mountPath: /tmp}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: mulligan-sandbox}
spec:
  podSelector: {matchLabels: {app: mulligan-sandbox}}
  policyTypes: [Egress]
  egress:
    - to: [{podSelector: {matchLabels: {app: mulligan-redis}}}]
      ports: [{port: 6379}]
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
