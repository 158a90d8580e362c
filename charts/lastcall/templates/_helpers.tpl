{{/*
Objects are called "lastcall" whatever the release is called. The Lease has that name too, so two releases in one
namespace would fight over it; this way Helm refuses the second.
*/}}
{{- define "lastcall.metadata" -}}
name: lastcall
namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "lastcall.selector" -}}
app.kubernetes.io/name: lastcall
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "lastcall.labels" -}}
{{ include "lastcall.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root context and a user's labels. Ours win, since selectors rest on them. */}}
{{- define "lastcall.labelsWith" -}}
{{ merge (include "lastcall.labels" (first .) | fromYaml) (last . | default dict) | toYaml }}
{{- end }}

{{- define "lastcall.image" -}}
{{- if .digest }}{{ .repository }}@{{ .digest }}{{ else }}{{ .repository }}:{{ include "lastcall.text" .tag }}{{ end }}
{{- end }}

{{/* A values file's numbers arrive as floats, which print large ones as 2.0261225e+07. */}}
{{- define "lastcall.text" -}}
{{- if kindIs "float64" . }}{{ int64 . }}{{ else if kindIs "slice" . }}{{ join "," . }}{{ else }}{{ . }}{{ end }}
{{- end }}

{{/* YAML reads a bare off as false. */}}
{{- define "lastcall.surge" -}}
{{ .Values.surge | default "off" }}
{{- end }}

{{- define "lastcall.args" -}}
- run
- --pod-name=$(LASTCALL_POD_NAME)
- --listen=:{{ .Values.port }}
- --surge={{ include "lastcall.surge" . }}
{{- $settings := pick .Values
  "clusterName" "queueUrl" "region" "groupTag" "settle" "releaseDelay" "drainDeadline" "maxDraining"
  "maxDrainingPerZone" "roomTimeout" "joinTimeout" "holdTimeout" "detachTimeout" "ownerless" "onRebalance"
  "onBadImage" "logLevel" "logFormat" "maxNodeAge" "repairAfter" "maxReplacing" "soak" "instanceWarmup"
  "alarms" "trialPeriod" }}
{{- $_ := set $settings "window" (.Values.windows | default "") }}
{{- $_ := set $settings "freeze" (.Values.freezes | default "") }}
{{- range $name, $value := set $settings "hookName" (.Values.hookNames | default "") }}
{{- with include "lastcall.text" $value }}
- {{ printf "--%s=%s" (kebabcase $name) . | quote }}
{{- end }}
{{- end }}
{{- if has (toString .Values.daemonsetEviction) (list "off" "false") }}
- --daemonset-eviction=off
{{- end }}
{{- if .Values.sharedQueue }}
- --shared-queue
{{- end }}
{{- if .Values.spotForEveryNode }}
- --spot-for-every-node
{{- end }}
{{- if .Values.allowReplaceRequests }}
- --allow-replace-requests
{{- end }}
{{- if .Values.dryRun }}
- --dry-run
{{- end }}
{{- if .Values.webhook.secretName }}
- --webhook-format={{ .Values.webhook.format }}
{{- end }}
{{- end }}

{{/* Mistakes that the schema cannot explain. */}}
{{- define "lastcall.refuseMistakes" -}}
{{- if .Values.withoutPdb }}
{{- fail "withoutPdb: it has been removed, so leave it out, or add --set withoutPdb=\"\"; in place of keep-one, set lastcall/drain: best-effort on a pod or a Namespace, or as a tag on the ASG" }}
{{- end }}
{{- $surge := include "lastcall.surge" . }}
{{- if eq $surge "all" }}
{{- fail "surge: all has been removed; use auto" }}
{{- else if not (has $surge (list "auto" "annotated" "off")) }}
{{- fail (printf "surge: expected auto, annotated or off, not %s" $surge) }}
{{- end }}
{{- range $name, $value := pick .Values
  "settle" "releaseDelay" "drainDeadline" "roomTimeout" "joinTimeout" "holdTimeout" "detachTimeout" "trialPeriod"
  "maxNodeAge" "repairAfter" "soak" "instanceWarmup" }}
{{- $text := toString $value }}
{{- $withoutClockMinutes := regexReplaceAll "(?i)h[a-z]* ?[0-9.]+ ?m|m ?[0-9.]+ ?s" $text "x" }}
{{- $isShortAge := and (eq $name "maxNodeAge") (regexMatch "^(1?[0-9]|2[0-4])([.][0-9]+)? ?m$" $text) }}
{{- if or $isShortAge (regexMatch "[0-9] ?M([^a-zA-Z]|$)" $withoutClockMinutes) }}
{{- fail (printf "%s: %s could mean minutes or months; write minutes as in 3min, and months in days, as in 90d" $name $text) }}
{{- end }}
{{- end }}
{{- range .Values.tolerations }}
{{- if and (has (.key | default "") (list "" "lastcall/leaving")) (has (.effect | default "") (list "" "NoSchedule")) }}
{{- fail "tolerations: this would put lastcall back on a node that it is draining; name each taint to tolerate, and not lastcall/leaving" }}
{{- end }}
{{- end }}
{{- if not .Values.image.repository }}
{{- fail "image.repository: the chart in a clone names no image; install a release's chart, or build the image and set image.repository" }}
{{- end }}
{{- if regexMatch "[:@][^/]*$" .Values.image.repository }}
{{- fail "image.repository: it ends in a tag or a digest; move that to image.tag or image.digest" }}
{{- end }}
{{- if and (eq .Values.dnsPolicy "Default") (regexMatch "\\.(svc|cluster\\.local)\\.?(:[0-9]+)?/?$" (.Values.proxy.httpsProxy | default "")) }}
{{- fail "proxy.httpsProxy: the node's resolver does not know in-cluster names; set dnsPolicy=ClusterFirst" }}
{{- end }}
{{- if and .Values.serviceAccount.roleArn (not .Values.serviceAccount.create) }}
{{- fail "serviceAccount.roleArn: the chart annotates only an account that it creates; annotate yours with eks.amazonaws.com/role-arn" }}
{{- end }}
{{- end }}

{{/* Empty unless the memory limit is below 256Mi, as in values copied from aws-node-termination-handler's chart. */}}
{{- define "lastcall.memoryWarning" -}}
{{- $limit := include "lastcall.text" (((.Values.resources).limits).memory | default "") }}
{{- $unit := regexFind "[a-zA-Z]*$" $limit }}
{{- $bytesPer := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 }}
{{- $bytes := mulf (trimSuffix $unit $limit | float64) (get $bytesPer $unit | default 0) }}
{{- if and (gt $bytes 0.0) (lt $bytes 268435456.0) -}}
WARNING: resources.limits.memory is {{ $limit }}, so lastcall may be killed just when many nodes leave. Raise it to 256Mi or more, or remove it.
{{- end }}
{{- end }}
