import type { Policy } from "../policy.ts";
import { listOf } from "../text.ts";
import { losesPowerNow } from "./deadline.ts";
import { type DrainView, type Plan, planOf } from "./view.ts";

/**
 * A volume that is still attached when its machine dies is forced off only after six minutes. Those of the pods that
 * stay will never detach, and a dead kubelet unmounts nothing.
 */
export function volumes(view: DrainView, { detachTimeoutMs }: Policy, nowMs: number): Plan | undefined {
  const { node, pods, around, deadline } = view;
  const wakeAtMs = Math.min((view.emptySinceMs ?? nowMs) + detachTimeoutMs, deadline?.atMs ?? Infinity);
  if (nowMs >= wakeAtMs || !node.ready || losesPowerNow(view.interruption)) return undefined;
  const attached = around.attachedVolumes(node.name);
  if (attached === "pending") return planOf("detach", { wakeAtMs });
  if (attached === "unavailable" || attached.length === 0) return undefined;

  const kept = pods
    .filter(({ phase }) => phase !== "finished")
    .flatMap(({ namespace, claimNames }) => claimNames.map((name) => around.claim(namespace, name)));
  if (kept.includes("pending")) return planOf("detach", { wakeAtMs });
  const awaited = attached.filter(
    (name) => !kept.some((claim) => typeof claim === "object" && claim.volumeName === name),
  );
  if (awaited.length === 0) return undefined;
  return planOf("detach", {
    wakeAtMs,
    blockers: [{ kind: "volume", text: `volume ${listOf(awaited)} is still attached` }],
  });
}
