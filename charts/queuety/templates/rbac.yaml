{{- define "queuety.rules.workers" -}}
- {apiGroups: [queuety.dev], resources: [queuetyworkers], verbs: [get, list, watch]}
- {apiGroups: [queuety.dev], resources: [queuetyworkers/status], verbs: [patch]}
- {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch]}
# patch marks busy pods; delete replaces the pods of a lost node.
- {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch, delete]}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create]}
{{- end }}

{{- define "queuety.rules.self" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "queuety.name" . }}]
  verbs: [get, patch]
# The UID of the operator's namespace tells this cluster from others that share a database.
- apiGroups: [""]
  resources: [namespaces]
  resourceNames: [{{ .Release.Namespace | quote }}]
  verbs: [get]
{{- end }}

{{- define "queuety.rules.nodes" -}}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get]}
{{- end -}}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "queuety.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "queuety.labels" . | nindent 4 }}
{{- include "queuety.grant" (dict "root" . "purpose" "self" "namespace" .Release.Namespace) }}
{{- range .Values.namespaces | default (list "") }}
{{- include "queuety.grant" (dict "root" $ "purpose" "workers" "namespace" .) }}
{{- end }}
{{- if .Values.readNodeLeases }}
{{- include "queuety.grant" (dict "root" . "purpose" "nodes" "namespace" "kube-node-lease") }}
{{- end }}
