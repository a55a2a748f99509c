apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "queuety.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "queuety.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "queuety.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "queuety.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "queuety.name" . }}
      {{- include "queuety.pod" . | nindent 6 }}
      containers:
        - name: operator
          {{- include "queuety.container" . | nindent 10 }}
          command: [queuety, operator]
          env:
            - name: QUEUETY_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: QUEUETY_POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - {name: QUEUETY_LEASE, value: {{ include "queuety.name" . }}}
            - {name: QUEUETY_WATCH_NAMESPACES, value: {{ join "," .Values.namespaces | quote }}}
            - {name: QUEUETY_SIDECAR_IMAGE, value: {{ include "queuety.image" . | quote }}}
            - {name: QUEUETY_SIDECAR_PULL_POLICY, value: {{ .Values.image.pullPolicy }}}
            - {name: QUEUETY_SIDECAR_RESOURCES, value: {{ .Values.sidecar.resources | default dict | toJson | quote }}}
            - {name: QUEUETY_RESYNC_SECONDS, value: {{ .Values.resyncSeconds | quote }}}
            - {name: QUEUETY_LOG_LEVEL, value: {{ .Values.logLevel }}}
            - {name: QUEUETY_HEALTH_PORT, value: "8080"}
          ports:
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        # libpq reads certificates only from files. In memory, private keys never reach a disk.
        - {name: tmp, emptyDir: {medium: Memory}}
      {{- with .Values.affinity }}
      affinity: {{- toYaml . | nindent 8 }}
      {{- else }}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "queuety.selector" $ | nindent 20 }}
      {{- end }}
