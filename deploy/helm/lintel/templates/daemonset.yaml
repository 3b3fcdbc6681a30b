apiVersion: apps/v1
kind: DaemonSet
metadata: {{- include "lintel.metadata" (list . "" dict) | nindent 2 }}
  annotations:
    lintel/values-in-use: {{ include "lintel.guardValues" . | quote }}
spec:
  selector:
    matchLabels: {{- include "lintel.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    # A node holds one sensor at a time, so there is no surge.
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "lintel.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      hostPID: true
      hostNetwork: {{ .Values.hostNetwork }}
      dnsPolicy: {{ ternary "ClusterFirstWithHostNet" "ClusterFirst" .Values.hostNetwork }}
      enableServiceLinks: false
      {{- if .Values.followPodLabels }}
      serviceAccountName: {{ include "lintel.name" . }}
      {{- end }}
      automountServiceAccountToken: {{ .Values.followPodLabels | default false }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: lintel
          image: {{ include "lintel.image" . }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          # An uninstall changes these. They are spelt out so that a rollback after one that failed puts them back.
          args: [run]
          env:
            - {name: K8S_NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: K8S_NODE_IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}
            - {name: LINTEL_POLICY, value: /etc/lintel/policy.d}
            - {name: LINTEL_LISTEN, value: ":{{ .Values.port }}"}
            - {name: LINTEL_PERSIST, value: {{ .Values.persist | quote }}}
            - {name: LINTEL_NRI_PLUGIN_DIR, value: {{ hasKey .Values "nriPluginDir" | ternary .Values.nriPluginDir "/opt/nri/plugins" | quote }}}
            - {name: LINTEL_AUDIT, value: {{ .Values.audit | default false | quote }}}
            {{- if .Values.otlp.endpoint }}
            - {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: {{ .Values.otlp.endpoint | quote }}}
            - {name: OTEL_EXPORTER_OTLP_PROTOCOL, value: {{ .Values.otlp.protocol | default "http/protobuf" | quote }}}
            {{- end }}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          envFrom: {{ .Values.envFrom | default list | toJson }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          terminationMessagePolicy: FallbackToLogsOnError
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            - {name: pins, mountPath: /sys/fs/bpf}
            - {name: state, mountPath: /var/lib/lintel}
            - {name: run, mountPath: /run/lintel}
            - {name: policy, mountPath: /etc/lintel/policy.d, readOnly: true}
            {{- with .Values.extraVolumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: host, hostPath: {path: /, type: Directory}}
        - {name: pins, hostPath: {path: /sys/fs/bpf, type: Directory}}
        - {name: state, hostPath: {path: /var/lib/lintel, type: DirectoryOrCreate}}
        - {name: run, hostPath: {path: /run/lintel, type: DirectoryOrCreate}}
        - name: policy
          configMap:
            name: {{ .Values.existingPolicyConfigMap | default (printf "%s-policy" (include "lintel.name" .)) | quote }}
        {{- with .Values.extraVolumes }}{{ toYaml . | nindent 8 }}{{ end }}
