{{- if .Values.prometheusRule.enabled }}
{{- $ours := printf "namespace=%q" .Release.Namespace }}
{{- $unusual := join "|" (list
  "api-error" "unidentified-node" "failed-join" "pending-pods" "last-target" "budget" "overlapping-budgets"
  "unhealthy-pod" "eviction-refused" "ownerless" "held-job" "finalizer" "stuck-pod" "dead-kubelet") }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "lastcall.metadata" . | nindent 2 }}
  labels: {{- include "lastcall.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  groups:
    - name: lastcall
      rules:
        {{- /* A dry run takes no Lease. */}}
        {{- if not .Values.dryRun }}
        - alert: LastcallNoLeader
          expr: absent(lastcall_leader{ {{- $ours -}} } == 1)
          for: 5m
          labels: { severity: critical, namespace: {{ quote .Release.Namespace }} }
          annotations:
            summary: No lastcall replica holds the Lease, so no node is being drained.
            description: Run `lastcall doctor`.
        {{- end }}
        # The wait outlasts a Spot notice, whose two minutes are too few for anyone to act in.
        - alert: LastcallNodeWillMissDeadline
          expr: >-
            min by (namespace) (lastcall_time_to_deadline_seconds{ {{- $ours -}} })
            < {{ int .Values.prometheusRule.deadlineWarningSeconds }}
            and max by (namespace) (lastcall_blocked_nodes{ {{- $ours }}, blocker=~"{{ $unusual }}"}) > 0
          for: 3m
          labels: { severity: critical }
          annotations:
            summary: A drain is blocked and a deadline is near, at which pods are deleted past their budgets.
            description: Run `lastcall why`.
        - alert: LastcallDrainBlocked
          expr: max by (namespace, blocker) (lastcall_blocked_nodes{ {{- $ours }}, blocker=~"{{ $unusual }}"}) > 0
          for: 1h
          labels: { severity: warning }
          annotations:
            summary: Leaving nodes have waited on {{ "{{ $labels.blocker }}" }} for an hour.
            description: Run `lastcall why`.
        - alert: LastcallHookHasNoOwner
          expr: max by (namespace) (lastcall_unclaimed_hooks{ {{- $ours -}} }) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A group of this cluster has a terminate hook that lastcall may not answer, and none that it may.
            description: Run `lastcall doctor` for the hook's name, and add that to hookNames or enroll the group.
        - alert: LastcallPodsCutShort
          expr: >-
            sum by (namespace) (increase(lastcall_forced_deletions_total{ {{- $ours -}} }[15m])) > 0
            or sum by (namespace) (increase(lastcall_release_exceptions_total{ {{- $ours }}, exception="deadline"}[15m])) > 0
          labels: { severity: warning }
          annotations:
            summary: A deadline came before a node was empty.
            description: The log's ForcedDeletion and ReleaseException lines name the pods.
        - alert: LastcallInstanceRetained
          expr: sum by (namespace) (increase(lastcall_events_total{ {{- $ours }}, event="Retained"}[1h])) > 0
          labels: { severity: warning }
          annotations:
            summary: An instance missed its deadline and was kept. It runs until someone terminates it.
            description: Run `lastcall why`.
        - alert: LastcallNodesFailToJoin
          expr: sum by (namespace) (increase(lastcall_events_total{ {{- $ours }}, event=~"JoinFailed|BadImage"}[30m])) > 0
          labels: { severity: warning }
          annotations:
            summary: New instances did not become Ready nodes.
            description: Run `lastcall why`.
        - alert: LastcallAccessDenied
          expr: sum by (namespace, action) (increase(lastcall_api_errors_total{ {{- $ours }}, kind="denied"}[10m])) > 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: lastcall is denied {{ "{{ $labels.action }}" }}.
            description: Grant it in the controller's IAM policy or RBAC roles.
{{- end }}
