{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "lastcall.metadata" . | nindent 2 }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
spec:
  # Unlike minAvailable, this never pins a lone replica to its node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "lastcall.selector" . | nindent 6 }}
{{- end }}
