{{- if .Values.dashboard.enabled }}
{{- $dashboard := .Values.dashboard }}
{{- $selector := dict "app.kubernetes.io/name" "queuety-dashboard" "app.kubernetes.io/instance" .Release.Name }}
{{- $labels := merge dict $selector (include "queuety.labels" . | fromYaml) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  replicas: {{ $dashboard.replicas }}
  selector:
    matchLabels: {{ toJson $selector }}
  template:
    metadata:
      labels: {{ toJson $labels }}
    spec:
      automountServiceAccountToken: false
      {{- include "queuety.pod" . | nindent 6 }}
      containers:
        - name: dashboard
          {{- include "queuety.container" . | nindent 10 }}
          command: [queuety, dashboard]
          env:
            - {name: QUEUETY_DASHBOARD_HOST, value: 0.0.0.0}
            - {name: QUEUETY_DASHBOARD_PORT, value: "8321"}
            - {name: QUEUETY_DATABASE_DIR, value: /etc/queuety/database}
            - name: QUEUETY_DASHBOARD_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ required "the dashboard needs dashboard.token.secretName" $dashboard.token.secretName | quote }}
                  key: {{ $dashboard.token.key | quote }}
          ports:
            - {name: http, containerPort: 8321}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            initialDelaySeconds: 30
            timeoutSeconds: 5
          {{- with $dashboard.resources }}
          resources: {{ toJson . }}
          {{- end }}
          volumeMounts:
            - {name: database, mountPath: /etc/queuety/database, readOnly: true}
      volumes:
        - name: database
          secret:
            secretName: {{ required "the dashboard needs dashboard.database.secretName" $dashboard.database.secretName | quote }}
            items:
              - {key: {{ $dashboard.database.key | quote }}, path: uri}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector: {{ toJson $selector }}
  ports:
    - {name: http, port: 8321, targetPort: http}
{{- end }}
