{{- /* A runtime knows only the labels with which a pod was created. */}}
{{- if .Values.followPodLabels }}
{{- $account := include "lintel.name" . }}
{{- $metadata := include "lintel.metadata" (list . "" dict) | fromYaml }}
{{- $clusterName := printf "%s-%s" .Release.Namespace $account }}
{{- $clusterMetadata := dict "name" $clusterName "labels" $metadata.labels | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ toJson $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ $clusterMetadata }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ $clusterMetadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName | quote }}}
subjects: [{kind: ServiceAccount, name: {{ $account | quote }}, namespace: {{ .Release.Namespace | quote }}}]
{{- end }}
