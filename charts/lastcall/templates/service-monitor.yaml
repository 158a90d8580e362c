{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "lastcall.metadata" . | nindent 2 }}
  labels: {{- include "lastcall.labelsWith" (list . .Values.serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "lastcall.selector" . | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ .Values.serviceMonitor.interval }}
      # Keeps lastcall's label "service" (aws or kubernetes), which the Operator would replace with the Service's name.
      honorLabels: true
{{- end }}
