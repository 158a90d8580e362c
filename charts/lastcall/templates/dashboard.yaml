{{- if .Values.grafanaDashboard.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: lastcall-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "lastcall.labelsWith" (list . .Values.grafanaDashboard.labels) | nindent 4 }}
  {{- with .Values.grafanaDashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  lastcall.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
