import { z } from "zod";
import type { NodeView } from "../cluster.ts";
import { INTERRUPTION_KINDS } from "../notices.ts";
import { storedFormat, storedTime } from "../stored.ts";

export const DEPARTURE_ANNOTATION = "lastcall/departure";

export const PHASES = [
  "scheduled",
  "fence",
  "queue",
  "traffic",
  "evict",
  "detach",
  "verify",
  "release",
  "drained",
] as const;
export type Phase = (typeof PHASES)[number];

const schema = z.object({
  v: z.literal(1),
  instanceId: z.string(),
  cause: z.enum(["hook", "request", ...INTERRUPTION_KINDS]),
  hookOpenedAt: storedTime.optional(),
  interruption: z.object({ kind: z.enum(INTERRUPTION_KINDS), at: storedTime }).optional(),
  fencedAt: storedTime.optional(),
  drainStartedAt: storedTime.optional(),
  /** The owners of the pods that the drain displaces, by `ownerKeyOf`. */
  displaces: z.array(z.string()).optional(),
  connectionsEndAt: storedTime.optional(),
  deregistered: z.array(z.object({ balancer: z.string(), port: z.number().optional() })).optional(),
  heldForRoom: z.literal(true).optional(),
  /** Which of the marks that others also use are ours to remove. */
  marks: z.object({ cordon: z.boolean(), balancerLabel: z.boolean() }),
  /** For people and for `status`. The controller never decides from it. */
  progress: z
    .object({
      phase: z.enum(PHASES),
      since: storedTime,
      deadline: storedTime.optional(),
      blockers: z.array(z.object({ kind: z.string(), text: z.string(), pod: z.string().optional() })),
    })
    .optional(),
});

export type DepartureRecord = z.output<typeof schema>;
export type Progress = NonNullable<DepartureRecord["progress"]>;
export const departureFormat = storedFormat(schema);

const parsed = new WeakMap<NodeView, DepartureRecord | undefined>();

/** A record that names another instance was copied or forged, and counts for nothing. */
export function recordOf(node: NodeView): DepartureRecord | undefined {
  const text = node.annotations[DEPARTURE_ANNOTATION];
  if (text === undefined) return undefined;
  if (!parsed.has(node)) {
    const record = departureFormat.read(text);
    parsed.set(node, record?.instanceId === node.instanceId ? record : undefined);
  }
  return parsed.get(node);
}
