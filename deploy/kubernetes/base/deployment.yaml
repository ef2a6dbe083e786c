apiVersion: apps/v1
kind: Deployment
metadata:
  name: riskline
spec:
  # No replicas here: each apply would undo the autoscaler's number.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    spec:
      # A Service named riskline would otherwise set RISKLINE_PORT to a URL, and stop the start.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The shutdown delay, 20 seconds for calls in progress, 5 for workers, and a margin.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: &replicas
            matchLabels:
              app.kubernetes.io/name: riskline
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: *replicas
      containers:
        - name: riskline
          image: riskline
          envFrom:
            - configMapRef:
                name: riskline-settings
            # RISKLINE_WEBHOOK, and each endpoint's secret, such as RISKLINE_WEBHOOK_SECRET.
            - secretRef:
                name: riskline-webhooks
                optional: true
          env:
            - name: RISKLINE_DATABASE
              valueFrom:
                secretKeyRef:
                  name: riskline-database
                  key: url
          ports:
            - name: grpc
              containerPort: 50051
            - name: http
              containerPort: 8080
          # Ten minutes, since a replica waits while another migrates the database.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          # Not /readyz: a restart does not mend the database.
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests:
              cpu: "1"
              memory: 2Gi
            limits:
              # The engine sizes its threads by this; without it, by the whole node.
              cpu: "2"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: tmp
          emptyDir:
            sizeLimit: 512Mi
