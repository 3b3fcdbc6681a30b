{{- define "lintel.name" -}}
{{ ternary .Release.Name (printf "%s-lintel" .Release.Name) (contains "lintel" .Release.Name) | trunc 63 | trimSuffix "-" }}
{{- end }}

{{- define "lintel.image" -}}
{{ printf "%s:%v" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
{{- end }}

{{- define "lintel.selector" -}}
app.kubernetes.io/name: lintel
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "lintel.labels" -}}
{{ include "lintel.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root context, a suffix for the name, and more labels. */}}
{{- define "lintel.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "lintel.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "lintel.labels" $root | nindent 2 }}
  {{- with index . 2 }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}
