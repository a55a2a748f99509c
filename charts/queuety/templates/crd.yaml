{{- /*
Helm refuses an object that kubectl or another release made, so such a CRD is left alone while it
equals ours. One that differs is rendered: Helm then takes it over or says why it cannot, and the
operator never runs on an outdated schema unnoticed.
*/}}
{{- if .Values.crd.install }}
{{- $source := .Files.Get "crd.yaml" }}
{{- $ours := fromYaml $source }}
{{- $live := lookup $ours.apiVersion $ours.kind "" $ours.metadata.name }}
{{- $annotations := dig "metadata" "annotations" dict $live }}
{{- $owned := and
  (eq (get $annotations "meta.helm.sh/release-name") .Release.Name)
  (eq (get $annotations "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- $same := eq (dig "spec" "versions" list $live | toJson) (toJson $ours.spec.versions) }}
{{- if or $owned (not $same) }}
{{ $source }}
{{- end }}
{{- end }}
