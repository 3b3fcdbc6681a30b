{{- if not .Values.existingPolicyConfigMap }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "lintel.metadata" (list . "-policy" dict) | nindent 2 }}
data: {{- dict "policy.yaml" (.Values.policy | default "version: 1\nrules: {}\n") | toYaml | nindent 2 }}
{{- end }}
