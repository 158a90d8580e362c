{{- with .Values.serviceAccount }}
{{- if .create }}
{{- $annotations := deepCopy (.annotations | default dict) }}
{{- with .roleArn }}{{ $_ := set $annotations "eks.amazonaws.com/role-arn" . }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote .name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "lastcall.labels" $ | nindent 4 }}
  {{- with $annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
