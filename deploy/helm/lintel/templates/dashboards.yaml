{{- range $kind, $values := .Values.dashboards }}
{{- if $values.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lintel.metadata" (list $ (printf "-%s" $kind) $values.labels) | nindent 2 }}
data: {{- ($.Files.Glob (printf "files/%s/*.json" $kind)).AsConfig | nindent 2 }}
{{- end }}
{{- end }}
