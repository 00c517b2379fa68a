# One run. A new pod resumes it from the folder on the volume, and so does a new Job.
apiVersion: batch/v1
kind: Job
metadata: {name: mulligan-run}
spec:
  backoffLimit: 6
  podFailurePolicy:
    rules:
      - action: Ignore # an eviction is not a failure
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailJob # a budget stopped the run
        onExitCodes: {operator: In, values: [3]}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: run
          image: mulligan
          args: [run, tasks.jsonl, --model, gpt-4o-mini, --max-cost, "10", --out, runs/first]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: redis, key: password}}
            - {name: MULLIGAN_REDIS, value: "redis://:$(REDIS_PASSWORD)@redis:6379"}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: work, mountPath: /work}]
      volumes: [{name: work, persistentVolumeClaim: {claimName: mulligan-work}}]
