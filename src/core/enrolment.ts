import { z } from "zod";
import { blocker, type Finding, warning } from "./findings.ts";
import type { GroupListing, Hook } from "./fleet.ts";
import { DRAIN_HOOK_NAME, hasOwnTag, otherClusterOf, READY_HOOK_NAME, type TagFilter } from "./ownership.ts";
import { storedFormat } from "./stored.ts";
import { listOf } from "./text.ts";
import { formatDuration, SECOND_MS } from "./time.ts";

export const ENROLMENT_TAG = "lastcall/enrolled";

/** What `enroll` turned on that others also turn on, so that `--remove` takes back only its own. */
const enrolmentFormat = storedFormat(
  z.object({ v: z.literal(1), tag: z.string().optional(), retention: z.literal(true).optional() }),
);

export type HookSpec = Omit<Hook, "capMs">;

/** Harmless with no controller running: each lets the instance go on when its time is up. */
const DRAIN_HOOK = { name: DRAIN_HOOK_NAME, transition: "terminate", timeoutMs: 1800 * SECOND_MS } as const;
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

export interface Terms {
  tag: TagFilter;
  clusterName: string;
  /** AWS needs both to send a hook's messages. */
  delivery: { targetArn: string; roleArn: string } | undefined;
  launchHook: boolean;
  retain: boolean;
}

export interface EnrolmentPlan {
  changes: Change[];
  findings: Finding[];
}

function hookChange(
  { group, hooks }: Enrollee,
  base: Pick<Hook, "name" | "transition" | "timeoutMs">,
  defaultResult: Hook["defaultResult"],
  { delivery }: Terms,
): Change[] {
  const current = hooks.find(({ name }) => name === base.name);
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

export function planEnrolment(enrollee: Enrollee, terms: Terms): EnrolmentPlan {
  const { group, hooks } = enrollee;
  const groupName = group.name;
  const { key, value = key.startsWith("kubernetes.io/cluster/") ? "owned" : "true" } = terms.tag;
  const rival = otherClusterOf(group.tags, terms.clusterName);
  if (rival !== undefined) {
    return {
      changes: [],
      findings: [
        blocker(
          "other-cluster",
          `${groupName} is tagged for the cluster ${rival}`,
          "check --cluster-name and the group's name",
        ),
      ],
    };
  }
  if (!hasOwnTag(group.tags, terms.tag) && Object.hasOwn(group.tags, key)) {
    return {
      changes: [],
      findings: [
        blocker(
          "tag-taken",
          `${groupName} has the tag ${key} with another value`,
          "check --group-tag, or change the tag yourself",
        ),
      ],
    };
  }

  const addsTag = !hasOwnTag(group.tags, terms.tag);
  const addsRetention = terms.retain && !group.retainsOnAbandon;
  const record = enrolmentFormat.write({
    v: 1,
    ...enrolmentFormat.read(group.tags[ENROLMENT_TAG]),
    ...(addsTag && { tag: key }),
    ...(addsRetention && { retention: true }),
  });
  const changes: Change[] = [];
  if (addsTag || addsRetention)
    changes.push({
      kind: "tag",
      groupName,
      key: ENROLMENT_TAG,
      value: record,
      text: `note in the tag ${ENROLMENT_TAG} what --remove is to undo`,
    });
  if (addsTag) changes.push({ kind: "tag", groupName, key, value, text: `add the tag ${key}=${value}` });
  if (addsRetention)
    changes.push({ kind: "retention", groupName, retains: true, text: "retain instances whose drain is abandoned" });
  changes.push(
    ...hookChange(enrollee, DRAIN_HOOK, terms.retain || group.retainsOnAbandon ? "ABANDON" : "CONTINUE", terms),
  );
  if (terms.launchHook) changes.push(...hookChange(enrollee, READY_HOOK, "CONTINUE", terms));

  const isSilent = terms.delivery === undefined && !hooks.find(({ name }) => name === DRAIN_HOOK_NAME)?.targetArn;
  const text = `the hooks of ${groupName} will send no messages, so each drain starts up to 30 s late`;
  return {
    changes,
    findings: isSilent
      ? [warning("no-target", text, "give --queue-url and --role-arn, the hook role that the infrastructure made")]
      : [],
  };
}

export function planRemoval({ group, instances, hooks }: Enrollee): EnrolmentPlan {
  const groupName = group.name;
  const ours = hooks.filter(({ name }) => name === DRAIN_HOOK_NAME || name === READY_HOOK_NAME);
  const waiting = instances.filter(({ state }) => state.endsWith(":Wait")).map(({ id }) => id);
  if (ours.length > 0 && waiting.length > 0) {
    const text = `${listOf(waiting)} of ${groupName} is waiting on a hook, and deleting it would terminate the instance at once`;
    return { changes: [], findings: [blocker("waiting", text, "lastcall status --watch")] };
  }
  const record = enrolmentFormat.read(group.tags[ENROLMENT_TAG]);
  const changes = ours.map(
    ({ name }): Change => ({ kind: "delete-hook", groupName, hookName: name, text: `delete hook ${name}` }),
  );
  if (record?.retention && group.retainsOnAbandon)
    changes.push({ kind: "retention", groupName, retains: false, text: "stop retaining instances" });
  for (const key of [record?.tag, ENROLMENT_TAG]) {
    if (key !== undefined && Object.hasOwn(group.tags, key))
      changes.push({ kind: "untag", groupName, key, text: `remove the tag ${key}` });
  }
  return { changes, findings: [] };
}
