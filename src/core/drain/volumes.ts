import { cappedWait } from "../blockers.ts";
import type { Policy } from "../policy.ts";
import type { Reporter } from "../reports.ts";
import { listOf } from "../text.ts";
import { losesPowerNow } from "./deadline.ts";
import { isWorkload } from "./verdict.ts";
import { type DrainView, type Plan, planOf } from "./view.ts";

/**
 * A volume that is still attached when its machine dies is forced off only after six minutes. Those of the pods that
 * stay will never detach, and a dead kubelet unmounts nothing.
 */
export function volumes(view: DrainView, { detachTimeoutMs }: Policy, nowMs: number, note: Reporter): Plan | undefined {
  const { node, pods, around, deadline } = view;
  const wakeAtMs = Math.min((view.emptySinceMs ?? nowMs) + detachTimeoutMs, deadline?.atMs ?? Infinity);
  const unknown = nowMs < wakeAtMs ? planOf("detach", { wakeAtMs }) : undefined;
  if (!node.ready || losesPowerNow(view.interruption)) return undefined;
  const attached = around.attachedVolumes(node.name);
  if (attached === "pending") return unknown;
  if (attached === "unavailable" || attached.length === 0) return undefined;

  const kept = pods
    .filter((pod) => pod.phase !== "finished" && !(pod.stopping && isWorkload(pod)))
    .flatMap(({ namespace, claimNames }) => claimNames.map((name) => around.claim(namespace, name)));
  if (kept.includes("pending")) return unknown;
  const awaited = attached.filter(
    (name) => !kept.some((claim) => typeof claim === "object" && claim.volumeName === name),
  );
  if (awaited.length === 0) return undefined;
  const text = `volume ${listOf(awaited)} is still attached`;
  if (nowMs < wakeAtMs) return planOf("detach", { wakeAtMs, blockers: [{ kind: "volume", text }] });
  note(cappedWait({ kind: "volume", text }));
  return undefined;
}
