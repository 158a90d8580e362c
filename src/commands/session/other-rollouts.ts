import { UserError } from "../../core/model/errors.ts";
import { isRefreshActive } from "../../core/model/fleet.ts";
import { shellWord } from "../../core/model/text.ts";
import type { GroupSnapshot } from "../../core/rollout/snapshot.ts";
import { type RolloutState, unreadableRolloutOf } from "../../core/rollout/state.ts";

function wayOut({ kind }: RolloutState, name: string): string {
  if (kind === "cutover") return "that command and --abort";
  return kind === "rotate" ? `lastcall rotate --group ${name} --abort` : `lastcall refresh ${name} --abort`;
}

/** A refresh passes `id` "refresh", and may attach to one that is running. */
export function refuseOtherRollouts(groups: readonly GroupSnapshot[], id: string, aborts: boolean): void {
  for (const { group, state, refresh } of groups) {
    const name = shellWord(group.name);
    const fault = unreadableRolloutOf(group);
    // A refresh keeps nothing in the tag, so one can be stopped whatever that says.
    if (fault !== undefined && !(id === "refresh" && aborts))
      throw new UserError(`another rollout may be under way: ${fault}`);
    if (state !== undefined && state.id !== id) {
      throw new UserError(
        `${group.name} is in the middle of another rollout (${state.kind}); run that command again to finish it, or undo it with ${wayOut(state, name)}`,
      );
    }
    if (state?.stage === "abort" && !aborts)
      throw new UserError(`the rollout of ${group.name} is being aborted; add --abort to finish that`);
    if (id !== "refresh" && state === undefined && isRefreshActive(refresh)) {
      throw new UserError(
        `${group.name} is in the middle of an instance refresh; follow it with lastcall refresh ${name}, or add --cancel to that`,
      );
    }
  }
}
