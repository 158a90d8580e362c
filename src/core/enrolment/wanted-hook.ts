/** The hook that the controller gives an ASG. No tool owns it, so none deletes it before the ASG's last node has left. */
import { z } from "zod";
import { leaseValue } from "../leader/lease-value.ts";
import type { Group, Hook, HookSpec, Tags } from "../model/fleet.ts";
import { DRAIN_HOOK_NAME } from "../model/ownership.ts";
import { storedFormat, storedTime } from "../model/stored.ts";
import { DAY_MS, MINUTE_MS, SECOND_MS } from "../model/time.ts";

export const ENROLL_TAG = "lastcall/enroll";
/**
 * The Terraform module puts this hook on each of its `groups`, in place of the tag. A tag from outside the ASG's own
 * resource would be removed by every other apply, and can start a refresh.
 */
export const MODULE_HOOK_NAME = "lastcall-enroll";

/** A hundred of these, AWS's limit, cover its 48 hours. */
export const DRAIN_HOOK_TIMEOUT_MS = 30 * MINUTE_MS;
/** Half of the time that Terraform gives an ASG to empty. It is odd, so that a later controller knows it for its own. */
const UNATTENDED_TIMEOUT_MS = 290 * SECOND_MS;
/** A later apply finds the module's hook missing, and makes it again. */
const REMEMBER_DELETED_FOR_MS = DAY_MS;

const listedGroup = z.object({
  name: z.string(),
  createdAt: storedTime,
  timeoutSeconds: z.number(),
  defaultResult: z.enum(["CONTINUE", "ABANDON"]),
  deletedAt: storedTime.optional(),
});

export type ListedGroup = z.output<typeof listedGroup>;

/** Terraform replaces an ASG under the same name without noticing that the module's hook has gone with the old one. */
export const LISTED_GROUPS = leaseValue(
  "lastcall/listed-groups",
  storedFormat(z.object({ v: z.literal(1), groups: z.array(listedGroup) })),
  { v: 1, groups: [] },
);

export interface HookedGroup {
  group: Group;
  hooks: readonly Hook[];
  ourHooks: readonly Hook[];
}

/** Undefined without the tag, or with a value that is neither. */
export function enrollTagOf(tags: Tags): boolean | undefined {
  const value = tags[ENROLL_TAG]?.trim().toLowerCase();
  return value === "true" || value === "false" ? value === "true" : undefined;
}

function hookNamed(name: string, { hooks }: Pick<HookedGroup, "hooks">): Hook | undefined {
  return hooks.find((hook) => hook.name === name && hook.transition === "terminate");
}

/** How the module lists the group now, or listed the one whose place it has taken. */
function listingOf(known: HookedGroup, listed: readonly ListedGroup[]): ListedGroup | undefined {
  const { name, createdAtMs } = known.group;
  const hook = hookNamed(MODULE_HOOK_NAME, known);
  if (hook === undefined) return listed.find((each) => each.name === name && each.createdAt !== createdAtMs);
  return {
    name,
    createdAt: createdAtMs,
    timeoutSeconds: hook.timeoutMs / SECOND_MS,
    defaultResult: hook.defaultResult,
  };
}

/** What the Lease should hold, given every ASG of the cluster. */
export function listedAmong(
  groups: readonly HookedGroup[],
  listed: readonly ListedGroup[],
  nowMs: number,
): ListedGroup[] {
  const byName = new Map(groups.map((known) => [known.group.name, known]));
  const deleted = listed.flatMap(({ deletedAt = nowMs, ...each }) => {
    const known = byName.get(each.name);
    const isSettled =
      known?.group.createdAtMs === each.createdAt ||
      [MODULE_HOOK_NAME, DRAIN_HOOK_NAME].some((name) => known && hookNamed(name, known));
    return isSettled || nowMs >= deletedAt + REMEMBER_DELETED_FOR_MS ? [] : { ...each, deletedAt };
  });
  const present = groups.flatMap((known) => listingOf(known, []) ?? []);
  return [...present, ...deleted].sort((a, b) => (a.name < b.name ? -1 : 1));
}

/** What makes the controller put the hook back, in words, if anything does. */
export function enrolledBy(known: Pick<HookedGroup, "group" | "hooks">): string | undefined {
  const said = enrollTagOf(known.group.tags);
  if (said !== undefined) return said ? `its tag ${ENROLL_TAG}` : undefined;
  return hookNamed(MODULE_HOOK_NAME, known) && "the Terraform module's groups";
}

/** Undefined if the group has the hook that it should. */
export function hookToPut(
  known: HookedGroup,
  listed: readonly ListedGroup[],
  { isBeingRemoved, isHolding }: { isBeingRemoved: boolean; isHolding: () => boolean },
): HookSpec | undefined {
  const listing = listingOf(known, listed);
  const current = known.hooks.find(({ name }) => name === DRAIN_HOOK_NAME);
  const isAsked = enrollTagOf(known.group.tags) ?? listing !== undefined;
  const isOurs = current?.transition === "terminate" && known.ourHooks.includes(current);
  if (known.group.isBeingDeleted || !(isAsked || isOurs)) return undefined;

  // A longer timeout was somebody's answer to a large fleet, and a shorter one on a group that asks for nothing is theirs.
  const floorMs = isAsked || current?.timeoutMs === UNATTENDED_TIMEOUT_MS ? DRAIN_HOOK_TIMEOUT_MS : 0;
  const fullMs = listing ? listing.timeoutSeconds * SECOND_MS : Math.max(floorMs, current?.timeoutMs ?? 0);
  // The hook outlives lastcall, and would hold up its ASG's deletion. Only the usual timeout could be restored.
  const isCutShort = isBeingRemoved && fullMs === DRAIN_HOOK_TIMEOUT_MS;
  const hook = {
    name: DRAIN_HOOK_NAME,
    transition: "terminate",
    timeoutMs: isCutShort ? UNATTENDED_TIMEOUT_MS : fullMs,
    defaultResult: listing?.defaultResult ?? current?.defaultResult ?? "CONTINUE",
  } as const;
  const isSame = (["transition", "timeoutMs", "defaultResult"] as const).every((key) => current?.[key] === hook[key]);
  // AWS does not say what a change does to the actions that are open, so their deadlines would be guesses.
  return isSame || (current !== undefined && isHolding()) ? undefined : hook;
}
