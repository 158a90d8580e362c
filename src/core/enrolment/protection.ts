/** Which ASGs would lose their nodes with no drain, why, and what mends it. */
import type { Group, Hook } from "../model/fleet.ts";
import { DRAIN_HOOK_NAME, hasOwnDrainer, type Ownership } from "../model/ownership.ts";
import { shellWord } from "../model/text.ts";
import { ENROLL_TAG, enrolledBy, enrollTagOf, type HookedGroup, MODULE_HOOK_NAME } from "./wanted-hook.ts";

export interface Candidate extends HookedGroup {
  /** It has the cluster's tag. Without that, its hooks are not read. */
  isTagged: boolean;
  /** How many of its instances are Nodes of this cluster. */
  nodes: number;
}

/** This shape is JSON output, which programs rely on: add fields, and change none. */
export interface Unprotected {
  group: string;
  nodes: number;
  reason: string;
  fix: string;
}

/** EKS drains its own, and an owner can say that a group is to be left alone. */
export function isLeftAlone(group: Group): boolean {
  return hasOwnDrainer(group) || enrollTagOf(group.tags) === false;
}

/** Terminate hooks on a group that has none of ours. After a move from another drainer, nobody answers them. */
export function orphanedHooksOf({ group, hooks, ourHooks }: HookedGroup): Hook[] {
  if (isLeftAlone(group) || ourHooks.some(({ transition }) => transition === "terminate")) return [];
  return hooks.filter(({ transition }) => transition === "terminate");
}

export function howToEnroll({ group, hooks, isTagged }: Pick<Candidate, "group" | "hooks" | "isTagged">): string {
  const command = `lastcall enroll ${shellWord(group.name)}`;
  if (!isTagged) return command;
  return enrolledBy({ group, hooks })
    ? "the controller adds it if it is running and may call autoscaling:PutLifecycleHook; read its log"
    : `tag the ASG ${ENROLL_TAG}=true, or run ${command}`;
}

/** Each fix gives every name that must be claimed, so that following one does not undo another. */
export function neededHookNames(groups: readonly HookedGroup[], { hookNames }: Ownership): string[] {
  return [...new Set([...hookNames, ...groups.flatMap(orphanedHooksOf).map(({ name }) => name)])];
}

export function unprotectedAmong(candidates: readonly Candidate[], ownership: Ownership): Unprotected[] {
  const setting = neededHookNames(candidates, ownership).join();
  return candidates.flatMap((candidate): Unprotected[] => {
    const { group, isTagged, ourHooks, nodes } = candidate;
    const [unclaimed] = orphanedHooksOf(candidate);
    // Terraform deletes the module's hook before it terminates anything.
    const isProtected =
      isTagged && ourHooks.some(({ name, transition }) => transition === "terminate" && name !== MODULE_HOOK_NAME);
    if (isProtected || isLeftAlone(group) || (nodes === 0 && unclaimed === undefined)) return [];
    const because = (reason: string, fix: string): Unprotected[] => [{ group: group.name, nodes, reason, fix }];
    if (!isTagged)
      return because(
        `it lacks the tag ${ownership.tag.key}`,
        `add that tag and ${ENROLL_TAG}=true, or run ${howToEnroll(candidate)}`,
      );
    const said = enrollTagOf(group.tags);
    const isAsked = enrolledBy(candidate) !== undefined;
    if (unclaimed !== undefined && !isAsked)
      return because(
        `its terminate hook ${unclaimed.name} is not lastcall's`,
        `to have lastcall answer it, set --hook-name ${shellWord(setting)}; or ${howToEnroll(candidate)}`,
      );
    const misspelt = Object.keys(group.tags).find(
      (key) => said === undefined && key.trim().toLowerCase() === ENROLL_TAG,
    );
    const detail =
      misspelt === undefined ? "" : `, and its tag ${misspelt}=${group.tags[misspelt]} does not ask for one`;
    return because(`it lacks the hook ${DRAIN_HOOK_NAME}${detail}`, howToEnroll(candidate));
  });
}
