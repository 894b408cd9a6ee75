# Tocsin as a native sidecar beside Flow, with its store on a persistent volume. Needs Kubernetes 1.29.
# Replace both images. Yours holds the Flow project in /app, with tocsin and @kontourai/flow installed.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: flow
spec:
  serviceName: flow
  # Each pod has runs and a scheduler of its own: a job put into N pods fires N times.
  replicas: 1
  selector:
    matchLabels: { app.kubernetes.io/name: flow }
  template:
    metadata:
      labels: { app.kubernetes.io/name: flow }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "7447" }
    spec:
      automountServiceAccountToken: false
      # A Service called tocsin would add variables such as TOCSIN_PORT among those that Tocsin reads.
      enableServiceLinks: false
      # Shared: the sidecar is stopped after the other containers, and then takes a few seconds.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      initContainers:
        - name: tocsin
          image: tocsin:0.1.0
          restartPolicy: Always
          # The API stays on loopback, which only this pod can reach, and so needs no token.
          args:
            - serve
            - --listen=127.0.0.1:7446
            - --probe-listen=0.0.0.0:7447
            - --store=/var/lib/tocsin/store
            - --watch=/app/.kontourai/flow/runs
          ports:
            - { name: probes, containerPort: 7447 }
          # The other containers wait for this, which includes the first scan of the runs.
          startupProbe:
            httpGet: { path: /readyz, port: probes }
            periodSeconds: 1
            timeoutSeconds: 3
            failureThreshold: 600
          livenessProbe:
            httpGet: { path: /healthz, port: probes }
            timeoutSeconds: 5
          # This counts for the whole pod. Remove it if your containers should get traffic while the store is full.
          readinessProbe:
            httpGet: { path: /readyz, port: probes }
            timeoutSeconds: 3
          resources:
            requests: { cpu: 50m, memory: 192Mi }
            limits: { memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: store, mountPath: /var/lib/tocsin }
            - { name: runs, mountPath: /app/.kontourai, readOnly: true }
      containers:
        # Has Flow evaluate each run whose evidence expires. Add the containers that start your runs beside it.
        - name: flow
          image: your-flow-project:1.0.0
          workingDir: /app
          command: [/app/node_modules/.bin/tocsin, flow, --address=127.0.0.1:7446]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: runs, mountPath: /app/.kontourai }
  volumeClaimTemplates:
    - metadata: { name: store }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 2Gi }
    - metadata: { name: runs }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 5Gi }
