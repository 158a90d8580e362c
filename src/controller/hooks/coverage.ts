import { hasOwnDrainer } from "../../core/model/ownership.ts";
import type { Context } from "../context.ts";
import type { Inventory } from "./inventory.ts";

/** Terminate hooks on groups that have none of ours. After a move from another drainer, nobody answers them. */
export function unclaimedHooks(inventory: Inventory): { groupName: string; hookName: string }[] {
  return inventory.groups().flatMap(({ group, hooks, ourHooks }) => {
    if (hasOwnDrainer(group) || ourHooks.some(({ transition }) => transition === "terminate")) return [];
    return hooks.flatMap(({ name, transition }) =>
      transition === "terminate" ? { groupName: group.name, hookName: name } : [],
    );
  });
}

/** Says whether there was anything to warn of. */
export function warnOfGaps(inventory: Inventory, { ownership, report }: Context): boolean {
  const unclaimed = unclaimedHooks(inventory);
  const setting = [...new Set([...ownership.hookNames, ...unclaimed.map(({ hookName }) => hookName)])].join();
  for (const { groupName: group, hookName } of unclaimed) {
    const text = `nodes of ${group} are NOT drained: its terminate hook ${hookName} is not lastcall's; to have lastcall answer it, set --hook-name ${setting}`;
    report({ event: "UnprotectedGroup", text, group });
  }
  if (unclaimed.length > 0) return true;
  if (inventory.groups().some(({ group }) => inventory.isOurs(group.name))) return false;
  report({
    event: "NoGroups",
    text: `no Auto Scaling group has both the tag ${ownership.tag.key} and a lastcall lifecycle hook; run lastcall enroll`,
  });
  return true;
}
