# Set the image to your build of the Dockerfile, and the bootstrap server. Then create the secrets:
#   kubectl create secret generic rackplan --from-file=tokens --from-file=webhook-url
#   kubectl create secret tls rackplan-tls --cert=cert.pem --key=key.pem
apiVersion: v1
kind: ConfigMap
metadata:
  name: rackplan
data:
  rackplan.toml: |
    version = 1
    name = "production"
    folder = "/var/lib/rackplan/proposals"

    [cluster]
    bootstrap-server = "kafka:9092"

    [serve]
    listen = "0.0.0.0:8480"
    hosts = ["rackplan"]
    token-file = "/run/secrets/rackplan/tokens"
    tls-cert = "/run/secrets/tls/tls.crt"
    tls-key = "/run/secrets/tls/tls.key"

    [webhook]
    url-env = "RACKPLAN_WEBHOOK_URL"
---
# The folder holds the job, the pause and the budget, so it must outlive the pod.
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
apiVersion: v1
kind: Service
metadata:
  name: rackplan
spec:
  selector:
    app.kubernetes.io/name: rackplan
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: rackplan
spec:
  # One process has the folder, so the old pod must end before the new one starts.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: rackplan
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rackplan
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: serve
          image: rackplan:0.2.0
          args: [serve, --config=/etc/rackplan/rackplan.toml]
          ports:
            - name: https
              containerPort: 8480
          env:
            - name: RACKPLAN_WEBHOOK_URL
              valueFrom:
                secretKeyRef:
                  name: rackplan
                  key: webhook-url
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 250m
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: config, mountPath: /etc/rackplan, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/rackplan, readOnly: true}
            - {name: tls, mountPath: /run/secrets/tls, readOnly: true}
            - {name: state, mountPath: /var/lib/rackplan}
      volumes:
        - name: config
          configMap: {name: rackplan}
        - name: secrets
          secret: {secretName: rackplan}
        - name: tls
          secret: {secretName: rackplan-tls}
        - name: state
          persistentVolumeClaim: {claimName: rackplan}
