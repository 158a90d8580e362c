import { MINUTE } from "../world/clock.ts";
import { isFenced } from "./facts.ts";
import type { Rule } from "./rule.ts";

/** Longer than a takeover, a sweep and the record's own lag together. */
const STANDSTILL_MS = MINUTE;

/** A leaving node on which nothing has happened for a while shows what it waits for. */
export const namedWaits: Rule = ({ world, facts, breach }) => {
  const { api, clock } = world;
  const changedAtMs = new Map<string | undefined, number>();
  api.nodes.listeners.add(({ after, atMs }) => changedAtMs.set(after?.name, atMs));
  api.pods.listeners.add(({ before, after, atMs }) => changedAtMs.set((after ?? before)?.nodeName, atMs));

  return () => {
    for (const node of api.nodes.all().filter(isFenced)) {
      const { cause, progress } = JSON.parse(node.annotations["lastcall/departure"] ?? "{}");
      const hook = facts.hooks.values().find(({ instanceId }) => instanceId === node.instanceId);
      const isLeaving = cause === "hook" ? hook !== undefined : progress?.phase !== "drained";
      const sinceMs = Math.max(changedAtMs.get(node.name) ?? 0, hook?.openedAtMs ?? 0);
      if (!isLeaving || progress?.blockers.length > 0 || clock.now() < sinceMs + STANDSTILL_MS) continue;
      const { ec2State, state } = world.cloud.instance(node.instanceId ?? "");
      const isOver = ec2State !== "running" || state === "Terminating:Retained";
      if ((hook || !isOver) && facts.hasBeenCalmFor(STANDSTILL_MS))
        breach("every-wait-named", `${node.name} stands still in phase ${progress?.phase} with no blocker`);
    }
  };
};
