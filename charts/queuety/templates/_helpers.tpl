{{- define "queuety.name" -}}
{{ .Release.Name }}-operator
{{- end }}

{{- define "queuety.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}
{{- end }}

{{- define "queuety.selector" -}}
app.kubernetes.io/name: queuety
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "queuety.labels" -}}
{{ include "queuety.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* What the operator's and the dashboard's pods share. They pass the `restricted` standard. */}}
{{- define "queuety.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $field := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" }}
{{- with get $.Values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end }}

{{- define "queuety.container" -}}
image: {{ include "queuety.image" . | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/*
Grants `rules` to the operator: in `namespace` with a Role, or everywhere when that is empty.
The name includes the release's namespace, because releases can meet in the same place.
*/}}
{{- define "queuety.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
{{- $name := printf "%s:%s:%s" .root.Release.Namespace (include "queuety.name" .root) .purpose }}
{{- range $suffix := list "" "Binding" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}{{ $suffix }}
metadata:
  name: {{ $name | quote }}
  {{- with $.namespace }}
  namespace: {{ . | quote }}
  {{- end }}
  labels: {{- include "queuety.labels" $.root | nindent 4 }}
{{- if $suffix }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name | quote }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "queuety.name" $.root }}
    namespace: {{ $.root.Release.Namespace | quote }}
{{- else }}
rules: {{- include (printf "queuety.rules.%s" $.purpose) $.root | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
