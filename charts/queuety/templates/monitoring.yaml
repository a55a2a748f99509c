{{- $labels := merge dict (.Values.monitoring.labels | default dict) (include "queuety.labels" . | fromYaml) }}
{{- if .Values.monitoring.podMonitors }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "queuety.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  selector:
    matchLabels: {{- include "queuety.selector" . | nindent 6 }}
  podMetricsEndpoints:
    # `namespace` must stay the worker's, not become the operator's.
    - {port: health, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}-sidecars
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec:
  namespaceSelector: {{ with .Values.namespaces }}{{ dict "matchNames" . | toJson }}{{ else }}{any: true}{{ end }}
  selector:
    matchExpressions:
      - {key: queuety.dev/worker, operator: Exists}
  podMetricsEndpoints:
    - port: queuety-metrics
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_label_queuety_dev_worker], targetLabel: worker}
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{ toJson $labels }}
spec: {{- .Files.Get "alerts.yaml" | nindent 2 }}
{{- end }}
