apiVersion: apps/v1
kind: Deployment
metadata:
  name: tokenwire
spec:
  # The autoscaler owns the number of replicas.
  selector:
    matchLabels:
      app.kubernetes.io/name: tokenwire
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: tokenwire
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      automountServiceAccountToken: false
      # Kubernetes would set TOKENWIRE_* variables for the Service, among the server's own.
      enableServiceLinks: false
      # Longer than the drain delay and the drain timeout together.
      terminationGracePeriodSeconds: 620
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: tokenwire
      containers:
        - name: tokenwire
          image: tokenwire:0.1.0 # built with a tokenizer baked in, and pushed to your registry
          env:
            - name: TOKENWIRE_METRICS_LISTEN
              value: 0.0.0.0:9090
            - name: TOKENWIRE_DRAIN_DELAY # keep answering while the pod leaves the Service
              value: "5"
            - name: TOKENWIRE_DRAIN_TIMEOUT # for long generations; an idle pod exits sooner
              value: "600"
            - name: TOKENWIRE_MAX_CONNECTION_AGE # so that clients find the pods that scaling adds
              value: "300"
            # To serve chat, name the inference server that runs the model:
            # - name: TOKENWIRE_UPSTREAM
            #   value: http://vllm:8000
            # - name: TOKENWIRE_UPSTREAM_API
            #   value: vllm
          ports:
            - name: grpc
              containerPort: 50051
            - name: http
              containerPort: 8000
            - name: metrics
              containerPort: 9090
          resources:
            requests:
              cpu: "1"
              memory: 1Gi
            limits:
              cpu: "2" # the number of workers follows this
              # Under the default limits, allow 2Gi for the serving process and 1Gi for each worker.
              memory: 4Gi
          # Two probes ask the HTTP port and one asks the gRPC port, so that both are watched.
          startupProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet:
              path: /health
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            grpc:
              port: 50051
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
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
          emptyDir: {}
