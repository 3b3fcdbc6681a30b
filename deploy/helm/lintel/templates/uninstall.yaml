{{- /*
Enforcement outlives the pods, so before Helm deletes them this Job has each node unload. Its rights last only that long.
"helm template" has no cluster to look into and leaves all this out, since kubectl would apply a hook like anything else.
*/}}
{{- if lookup "apps/v1" "DaemonSet" .Release.Namespace "" }}
{{- $sensor := include "lintel.name" . }}
{{- $name := printf "%s-uninstall" ($sensor | trunc 53 | trimSuffix "-") }}
{{- $metadata := include "lintel.metadata" (list . "" dict) | fromYaml }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $metadata = merge (dict "name" $name "annotations" $hook) $metadata | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata: {{ $metadata }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ $metadata }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [{{ $sensor | quote }}], verbs: [get, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects: [{kind: ServiceAccount, name: {{ $name | quote }}, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: batch/v1
kind: Job
{{- /* Helm runs hooks by weight, then by name and kind. */}}
metadata: {{ merge (dict "annotations" (dict "helm.sh/hook-weight" "1")) (fromJson $metadata) | toJson }}
spec:
  backoffLimit: 0
  template:
    # It lacks the sensors' labels, or the DaemonSet would take it for one of its own.
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name | quote }}
      hostNetwork: {{ .Values.hostNetwork }}
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: uninstall
          image: {{ include "lintel.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [uninstall, daemonset, {{ .Release.Namespace | quote }}, {{ $sensor | quote }}, --wait, {{ .Values.uninstallWait | default "75s" }}]
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext:
            runAsUser: 65534
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
{{- end }}
