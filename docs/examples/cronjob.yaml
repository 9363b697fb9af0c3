# Set the image to your build of the Dockerfile, and the bootstrap server. Then create the secret:
#   kubectl create secret generic rackplan --from-file=webhook-url
apiVersion: v1
kind: ConfigMap
metadata:
  name: rackplan
data:
  rackplan.toml: |
    version = 1
    name = "production"
    folder = "/var/lib/rackplan/proposals"

    [request]
    max-bytes = "500GB"

    [webhook]
    url-env = "RACKPLAN_WEBHOOK_URL"
---
# The folder is how one run knows what an earlier one proposed, so it must outlive the pod.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: rackplan
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 5Gi
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: rackplan
spec:
  schedule: "17 * * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      # The next hour is the retry.
      backoffLimit: 0
      activeDeadlineSeconds: 1800
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            seccompProfile:
              type: RuntimeDefault
          containers:
            - name: propose
              image: rackplan:0.2.0
              args:
                - propose
                - --bootstrap-server=kafka:9092
                - --config=/etc/rackplan/rackplan.toml
                - --format=json
              env:
                - name: RACKPLAN_WEBHOOK_URL
                  valueFrom:
                    secretKeyRef:
                      name: rackplan
                      key: webhook-url
              resources:
                requests:
                  cpu: 250m
                  memory: 256Mi
                limits:
                  memory: 2Gi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
              volumeMounts:
                - name: config
                  mountPath: /etc/rackplan
                  readOnly: true
                - name: proposals
                  mountPath: /var/lib/rackplan
          volumes:
            - name: config
              configMap:
                name: rackplan
            - name: proposals
              persistentVolumeClaim:
                claimName: rackplan
