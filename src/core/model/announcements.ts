import type { EventName, Report } from "./reports.ts";

export type Milestone = "start" | "blocked" | "forced" | "done" | "rollout";

const MILESTONES: Partial<Record<EventName, Milestone>> = {
  Fenced: "start",
  Blocked: "blocked",
  JoinFailed: "blocked",
  BadImage: "blocked",
  RebuildStalled: "blocked",
  BrakeApplied: "blocked",
  ForcedDeletion: "forced",
  HoldLifted: "forced",
  HookEndedEarly: "forced",
  Drained: "done",
  Released: "done",
  Retained: "done",
  MarksLifted: "done",
  RolloutEnded: "rollout",
};

export function milestoneOf({ event, exception }: Report): Milestone | undefined {
  // Whoever asked for these has no need of a message for each pod, night after night.
  return exception === "best-effort" || exception === "cluster-off" ? undefined : MILESTONES[event];
}

/** Slack would read these three as markup, and `<!channel>` as a summons. */
function slackText(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** The JSON form is relied on by programs: add fields, and change none. */
export function announcement(report: Report, format: "json" | "slack", cluster: string, nowMs: number): object {
  const { event: reason, text, instanceId = null, group = null, pod = null, blocker = null, app = null } = report;
  const event = milestoneOf(report);
  const node = report.node?.name ?? null;
  if (format === "json")
    return {
      event,
      reason,
      cluster,
      group,
      instanceId,
      node,
      pod,
      blocker,
      app,
      rollout: report.rollout ?? null,
      message: text,
      time: new Date(nowMs).toISOString(),
    };
  const subject = [node, instanceId].filter(Boolean).join(", ") || group;
  return { text: slackText(`lastcall ${event} in ${cluster}: ${subject}: ${text}`), mrkdwn: false };
}
