{{- include "lastcall.refuseMistakes" . -}}
{{- $image := merge (dict "tag" (.Values.image.tag | default .Chart.AppVersion)) .Values.image -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "lastcall.metadata" . | nindent 2 }}
  labels: {{- include "lastcall.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  # An upgrade needs no room for an extra pod, and a replica that cannot start leaves the other one running.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  selector:
    matchLabels: {{- include "lastcall.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "lastcall.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name | quote }}
      automountServiceAccountToken: true
      # Service links are variables named after Services, and lastcall reads its flags from LASTCALL_*.
      enableServiceLinks: false
      dnsPolicy: {{ .Values.dnsPolicy }}
      {{- range $field, $value := pick .Values "priorityClassName" "imagePullSecrets" "nodeSelector" "affinity" }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      tolerations:
        # During a rollout every node may be outdated, and the controller must still have somewhere to run.
        - key: status-taint.cluster-autoscaler.kubernetes.io/lastcall-outdated
          operator: Exists
        {{- with .Values.tolerations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- /* Preferences only: a rule would leave a replica Pending in a cluster of one node or one zone. */}}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "lastcall.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: lastcall
          image: {{ include "lastcall.image" $image | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          args: {{- include "lastcall.args" . | nindent 12 }}
          env:
            - name: LASTCALL_POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            {{- with .Values.webhook.secretName }}
            - name: LASTCALL_WEBHOOK_URL
              valueFrom:
                secretKeyRef:
                  name: {{ quote . }}
                  key: {{ quote $.Values.webhook.secretKey }}
            {{- end }}
            {{- with .Values.proxy.httpsProxy }}
            - name: HTTPS_PROXY
              value: {{ quote . }}
            {{- end }}
            {{- with .Values.proxy.noProxy }}
            - name: NO_PROXY
              value: {{ include "lastcall.text" . | quote }}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.port }}
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 5
            timeoutSeconds: 5
          {{- /* For those who render the chart, and so never see its notes. */}}
          {{- with include "lastcall.memoryWarning" . }}
          # {{ . }}
          {{- end }}
          {{- with .Values.resources }}
          resources: {{- toYaml . | nindent 12 }}
          {{- end }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          {{- with .Values.extraVolumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with .Values.extraVolumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
