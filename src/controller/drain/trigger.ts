import { CONTROLS } from "../../core/controls/controls.ts";
import { recordOf } from "../../core/drain/record.ts";
import type { DrainTrigger, TriggerFacts } from "../../core/drain/trigger.ts";
import { triggerOf } from "../../core/drain/trigger.ts";
import type { Interruption } from "../../core/model/notices.ts";
import { claimsLooseInstances } from "../../core/model/ownership.ts";
import { earliest } from "../../core/model/time.ts";
import { REPLACEMENTS } from "../../core/replacement/record.ts";
import type { DrainDeps } from "./deps.ts";

/** Gathers the facts for the core's `triggerOf`. */
export function currentTrigger(
  instanceId: string,
  unrecorded: Interruption | undefined,
  deps: DrainDeps,
): DrainTrigger | undefined {
  const { nodes, inventory, hooks, ownership } = deps;
  const node = nodes.of(instanceId);
  const instance = inventory.instance(instanceId);
  const known = inventory.group(instance?.groupName);
  const open = hooks.open(instanceId, "terminate");
  const facts: TriggerFacts = {
    ...{ instanceId, controls: deps.lease.get(CONTROLS), started: deps.lease.get(REPLACEMENTS).started },
    ...{ node, instance, unrecorded, knowsNodes: nodes.known, group: known?.group },
    destroyedSinceMs: deps.outlook().destroyedSinceMs,
    groupHasDrainHook: !!known?.ourHooks.some(({ transition }) => transition === "terminate"),
    isInOurGroup: inventory.isOurs(instance?.groupName),
    isOurs: claimsLooseInstances(ownership) || inventory.isOurs(instance?.groupName),
    openHook:
      open.length === 0
        ? undefined
        : {
            openedAtMs: hooks.openedAtMs(open, node && recordOf(node)?.hookOpenedAt),
            capMs: earliest(open.map(({ hook }) => hook.capMs)),
            abandons: open.some(({ hook }) => hook.defaultResult === "ABANDON"),
            isDated: open.every(({ dating }) => dating === "done"),
          },
  };
  return triggerOf(facts, deps.policy, deps.clock.now());
}
