import { z } from "zod";
import { DRAIN_HOOK_TIMEOUT_MS, enrolledBy } from "../enrolment/wanted-hook.ts";
import type { Group, GroupListing, Hook, HookSpec } from "../model/fleet.ts";
import { DRAIN_HOOK_NAME, hasOwnTag, otherClusterOf, READY_HOOK_NAME, type TagFilter } from "../model/ownership.ts";
import { storedFormat } from "../model/stored.ts";
import { listOf } from "../model/text.ts";
import { formatDuration, SECOND_MS } from "../model/time.ts";
import { AUTO_REFRESH_RECORD_TAG } from "../rollout/auto-refresh.ts";
import { putHookCommand } from "./doctor.ts";
import { blocker, type Finding, warning } from "./findings.ts";
import { managedGroup } from "./preflight-groups.ts";

export const ENROLMENT_TAG = "lastcall/enrolled";

/** What `enroll` turned on that others also turn on, so that `--remove` takes back only its own. */
const enrolmentFormat = storedFormat(
  z.object({ v: z.literal(1), tag: z.string().optional(), retention: z.literal(true).optional() }),
);

/** Harmless with no controller running: each lets the instance go on when its time is up. */
const DRAIN_HOOK = { name: DRAIN_HOOK_NAME, transition: "terminate", timeoutMs: DRAIN_HOOK_TIMEOUT_MS } as const;
const READY_HOOK = { name: READY_HOOK_NAME, transition: "launch", timeoutMs: 300 * SECOND_MS } as const;

export type Change = { groupName: string; text: string } & (
  | { kind: "tag"; key: string; value: string }
  | { kind: "untag"; key: string }
  | { kind: "put-hook"; hook: HookSpec }
  | { kind: "delete-hook"; hookName: string }
  | { kind: "retention"; retains: boolean }
);

export interface Enrollee extends GroupListing {
  hooks: readonly Hook[];
}

export interface EnrolmentOptions {
  tag: TagFilter;
  clusterName: string;
  queueArn: string | undefined;
  /** AWS needs both to send a hook's messages. */
  delivery: { targetArn: string; roleArn: string } | undefined;
  launchHook: boolean;
  /** The drain hook defaults to ABANDON, which has every unfinished node retained, and not only those with local data. */
  retain: boolean;
  noRetain: boolean;
}

export interface EnrolmentPlan {
  changes: Change[];
  findings: Finding[];
}

function hookChange(
  { group, hooks }: Enrollee,
  base: Pick<Hook, "name" | "transition" | "timeoutMs">,
  askedResult: Hook["defaultResult"] | undefined,
  { delivery }: EnrolmentOptions,
): Change[] {
  const current = hooks.find(({ name }) => name === base.name);
  const defaultResult = askedResult ?? current?.defaultResult ?? "CONTINUE";
  // A longer timeout was somebody's answer to long grace periods or a large fleet.
  const timeoutMs = Math.max(base.timeoutMs, current?.timeoutMs ?? 0);
  const hook = {
    ...base,
    timeoutMs,
    defaultResult,
    targetArn: current?.targetArn,
    roleArn: current?.roleArn,
    ...delivery,
  };
  const keys = ["transition", "timeoutMs", "defaultResult", "targetArn", "roleArn"] as const;
  if (current !== undefined && keys.every((key) => current[key] === hook[key])) return [];
  const text = `${current ? "update" : "add"} hook ${hook.name} (${formatDuration(timeoutMs)}, then ${defaultResult})`;
  return [{ kind: "put-hook", groupName: group.name, hook, text }];
}

function stopRetaining(groupName: string): Change {
  return { kind: "retention", groupName, retains: false, text: "stop retaining instances" };
}

function refusal(code: string, text: string, fix: string): EnrolmentPlan {
  return { changes: [], findings: [blocker(code, text, fix)] };
}

function refusalIfForeign({ name, tags }: Group, clusterName: string): EnrolmentPlan | undefined {
  const rival = otherClusterOf(tags, clusterName);
  if (rival === undefined) return undefined;
  const text = `${name} is tagged for the cluster ${rival}`;
  return refusal("other-cluster", text, "check --cluster-name and the ASG's name");
}

function deliveryFindings({ group, hooks }: Enrollee, { delivery, queueArn }: EnrolmentOptions): Finding[] {
  const targetArn = delivery?.targetArn ?? hooks.find(({ name }) => name === DRAIN_HOOK_NAME)?.targetArn;
  // EventBridge forwards a hook with no target, and a topic may well forward to the queue.
  if (!targetArn?.includes(":sqs:") || targetArn === (queueArn ?? targetArn)) return [];
  const text = `the hooks of ${group.name} will send to ${targetArn}, which is not lastcall's queue`;
  return [warning("no-target", text, "give --role-arn with the role that lets hooks send to the queue")];
}

/** ABANDON is AWS's own default, so a hook may have it without anyone having meant instances to be kept. */
function retentionFindings({ group, hooks }: Enrollee, { retain }: EnrolmentOptions): Finding[] {
  return hooks.flatMap((hook) => {
    const isAskedFor = retain && hook.name === DRAIN_HOOK_NAME;
    if (hook.transition !== "terminate" || hook.defaultResult !== "ABANDON" || isAskedFor) return [];
    const text = `hook ${hook.name} of ${group.name} defaults to ABANDON, so each instance that it does not finish with will be retained, and billed`;
    const fix = `if that is not meant, add --no-retain, or run ${putHookCommand(group.name, hook, "--default-result CONTINUE")}`;
    return warning("default-result", text, fix);
  });
}

export function planEnrolment(enrollee: Enrollee, options: EnrolmentOptions): EnrolmentPlan {
  const { group, hooks } = enrollee;
  const groupName = group.name;
  const { key, value = key.startsWith("kubernetes.io/cluster/") ? "owned" : "true" } = options.tag;
  const foreign = refusalIfForeign(group, options.clusterName);
  if (foreign !== undefined) return foreign;
  if (!hasOwnTag(group.tags, options.tag) && Object.hasOwn(group.tags, key)) {
    const text = `${groupName} has the tag ${key} with another value`;
    return refusal("tag-taken", text, "check --group-tag, or change the tag yourself");
  }

  const addsTag = !hasOwnTag(group.tags, options.tag);
  const recorded = enrolmentFormat.read(group.tags[ENROLMENT_TAG]);
  const addsRetention = !options.noRetain && !group.retainsOnAbandon;
  const endsRetention = options.noRetain && recorded?.retention === true;
  const record = enrolmentFormat.write({
    v: 1,
    tag: addsTag ? key : recorded?.tag,
    retention: addsRetention || (endsRetention ? undefined : recorded?.retention),
  });
  const changes: Change[] = [];
  // The record is written before retention begins and after it ends, so that a rerun still knows whose it is.
  if (endsRetention && group.retainsOnAbandon) changes.push(stopRetaining(groupName));
  if (addsTag || addsRetention || endsRetention)
    changes.push({
      kind: "tag",
      groupName,
      key: ENROLMENT_TAG,
      value: record,
      text: `note in the tag ${ENROLMENT_TAG} what --remove should undo`,
    });
  if (addsTag) changes.push({ kind: "tag", groupName, key, value, text: `add the tag ${key}=${value}` });
  changes.push(...hookChange(enrollee, DRAIN_HOOK, options.retain ? "ABANDON" : undefined, options));
  if (options.launchHook || hooks.some(({ name }) => name === READY_HOOK_NAME))
    changes.push(...hookChange(enrollee, READY_HOOK, undefined, options));
  if (addsRetention)
    changes.push({ kind: "retention", groupName, retains: true, text: "retain instances whose drain is abandoned" });
  const retained = addsRetention ? retentionFindings(enrollee, options) : [];
  const managed = managedGroup(group, "so EKS will drain its nodes too, without lastcall's limits");
  return { changes, findings: [...deliveryFindings(enrollee, options), ...retained, ...managed] };
}

export function planRemoval({ group, instances, hooks }: Enrollee, { clusterName }: EnrolmentOptions): EnrolmentPlan {
  const foreign = refusalIfForeign(group, clusterName);
  if (foreign !== undefined) return foreign;
  const groupName = group.name;
  const source = enrolledBy({ group, hooks });
  if (source !== undefined) {
    const text = `${groupName} is enrolled by ${source}, so the controller would put its hook back`;
    return refusal("still-enrolled", text, "take that away where you define it, and run this again");
  }
  const ours = hooks.filter(({ name }) => name === DRAIN_HOOK_NAME || name === READY_HOOK_NAME);
  const waiting = instances.filter(({ lifecycle }) => lifecycle.hook === "open").map(({ id }) => id);
  if (ours.length > 0 && waiting.length > 0) {
    const text = `a hook of ${groupName} holds ${listOf(waiting)}, and deleting it would end the wait at once`;
    return refusal("waiting", text, "lastcall status --watch");
  }
  const record = enrolmentFormat.read(group.tags[ENROLMENT_TAG]);
  const changes = ours.map(
    ({ name }): Change => ({ kind: "delete-hook", groupName, hookName: name, text: `delete hook ${name}` }),
  );
  if (record?.retention && group.retainsOnAbandon) changes.push(stopRetaining(groupName));
  // The operator's policy allows the first only while the group has the cluster's tag.
  for (const key of [AUTO_REFRESH_RECORD_TAG, record?.tag, ENROLMENT_TAG]) {
    if (key !== undefined && Object.hasOwn(group.tags, key))
      changes.push({ kind: "untag", groupName, key, text: `remove the tag ${key}` });
  }
  return { changes, findings: [] };
}
