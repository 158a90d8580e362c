apiVersion: v1
kind: Service
metadata:
  {{- include "lastcall.metadata" . | nindent 2 }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A replica that is not Ready is the one whose metrics say why.
  publishNotReadyAddresses: true
  selector: {{- include "lastcall.selector" . | nindent 4 }}
  ports:
    - name: http
      port: {{ .Values.port }}
      targetPort: http
