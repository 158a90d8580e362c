import { AUTO_REFRESH_RECORD_TAG, autoRefreshOf, wantsAutoRefresh } from "../../core/rollout/auto-refresh.ts";
import { Effects } from "../../runtime/effects.ts";
import { Wakeups } from "../../runtime/wakeups.ts";
import { reportFailure } from "../context.ts";
import { membersByGroup, type World } from "../world.ts";
import type { Turnovers } from "./turnovers.ts";

/** Starts a refresh of each group that asks for it by tag, when its instances drift from what it launches. */
export function refreshOnDrift(turnovers: Turnovers, world: World): void {
  const { inventory, fleet, clock, signal, policy } = world;
  const wakeups = new Wakeups<"pass">(clock, signal, pass);
  const wake = (atMs?: number): void => wakeups.wake("pass", atMs);
  const effects = new Effects({
    clock,
    wake,
    onError: (group, error, failures) => reportFailure(world, error, failures, { group }),
  });

  function decide(groupName: string): ReturnType<typeof autoRefreshOf> {
    const known = inventory.group(groupName);
    if (known === undefined || !inventory.isOurs(groupName) || !wantsAutoRefresh(known.group, known.refresh))
      return undefined;
    const target = turnovers.pinnedSpec(known.group.launch, "drift", wake);
    if (typeof target === "string") return undefined;
    // Nobody watches this canary, so the checkpoint lasts until a failure to join would have been noticed.
    return autoRefreshOf(
      known.group,
      known.refresh,
      membersByGroup(world).get(groupName) ?? [],
      target,
      2 * policy.joinTimeoutMs,
    );
  }

  async function start(groupName: string): Promise<void> {
    await inventory.rereadGroup(groupName);
    const decision = decide(groupName);
    if (decision === undefined || signal.aborted) return;
    await fleet.tag(groupName, AUTO_REFRESH_RECORD_TAG, decision.record);
    await fleet.startRefresh(groupName, decision.request);
    world.report({
      event: "RefreshStarted",
      group: groupName,
      text: `started a refresh of ${groupName}, whose instances had drifted`,
    });
    await inventory.rereadGroup(groupName);
  }

  function pass(): void {
    for (const { group } of inventory.groups())
      if (decide(group.name)) effects.start(group.name, () => start(group.name));
  }

  inventory.groupChanged.add(() => wake(), signal);
  wake();
}
