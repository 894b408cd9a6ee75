# Three replicas that share one PostgreSQL database. Needs Kubernetes 1.30. Replace the image, and make the secrets:
#   kubectl create secret generic tocsin-store --from-file=url=postgres-url.txt
#   kubectl create secret generic tocsin-tokens --from-file=full=tokens.txt --from-file=read=read-tokens.txt
#   kubectl create secret tls tocsin-tls --cert=tls.crt --key=tls.key
apiVersion: apps/v1
kind: Deployment
metadata:
  name: tocsin
spec:
  replicas: 3
  selector:
    matchLabels: { app.kubernetes.io/name: tocsin }
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  template:
    metadata:
      labels: { app.kubernetes.io/name: tocsin }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "7447" }
    spec:
      automountServiceAccountToken: false
      # The Service below would add variables such as TOCSIN_PORT among those that Tocsin reads.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: tocsin }
      containers:
        - name: tocsin
          image: tocsin:0.1.0
          args:
            - serve
            - --listen=0.0.0.0:7446
            - --probe-listen=0.0.0.0:7447
            - --token-file=/etc/tocsin/tokens/full
            - --read-token-file=/etc/tocsin/tokens/read
            - --tls-cert=/etc/tocsin/tls/tls.crt
            - --tls-key=/etc/tocsin/tls/tls.key
          env:
            # In the environment, since the URL holds a password and any process can read arguments.
            - name: TOCSIN_STORE
              valueFrom:
                secretKeyRef: { name: tocsin-store, key: url }
          ports:
            - { name: api, containerPort: 7446 }
            - { name: probes, containerPort: 7447 }
          # Liveness never depends on the database: a restart would not bring that back.
          startupProbe:
            httpGet: { path: /healthz, port: probes }
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
            periodSeconds: 5
            timeoutSeconds: 3
          lifecycle:
            # The Service stops sending new connections before the listener closes.
            preStop:
              sleep: { seconds: 5 }
          resources:
            requests: { cpu: 100m, memory: 192Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          # Without subPath, so that renewed tokens and certificates reach the running server.
          volumeMounts:
            - { name: tokens, mountPath: /etc/tocsin/tokens, readOnly: true }
            - { name: tls, mountPath: /etc/tocsin/tls, readOnly: true }
      volumes:
        - name: tokens
          secret: { secretName: tocsin-tokens }
        - name: tls
          secret: { secretName: tocsin-tls }
---
apiVersion: v1
kind: Service
metadata:
  name: tocsin
spec:
  selector: { app.kubernetes.io/name: tocsin }
  ports:
    - { name: api, port: 7446, targetPort: api }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tocsin
spec:
  maxUnavailable: 1
  # During a database outage no replica is ready, which must not block the drain of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: { app.kubernetes.io/name: tocsin }
