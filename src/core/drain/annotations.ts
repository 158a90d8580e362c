/** What a pod's annotations ask of a drain: lastcall's own, cluster-autoscaler's and Karpenter's. */

import type { Labels, PodView } from "../model/cluster.ts";
import { nameOf } from "../model/cluster.ts";
import type { Ask } from "../model/queries.ts";
import type { Report } from "../model/reports.ts";
import { plainText } from "../model/text.ts";
import { formatTime, HOUR_MS, MINUTE_MS, SECOND_MS } from "../model/time.ts";
import { minutesOrMonthsIn, NO, YES } from "../model/typed.ts";

export const DRAIN_ANNOTATION = "lastcall/drain";
export const SURGE_ANNOTATION = "lastcall/surge";
export const LOCAL_DATA_ANNOTATION = "lastcall/local-data";
export const SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict";
const DISPOSABLE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
const DAEMONSET_POD = "cluster-autoscaler.kubernetes.io/daemonset-pod";
const ENABLE_DS_EVICTION = "cluster-autoscaler.kubernetes.io/enable-ds-eviction";
const DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt";
/** Its name until Karpenter 1.0. */
const DO_NOT_EVICT = "karpenter.sh/do-not-evict";

const GO_UNITS_MS: Readonly<Record<string, number>> = {
  ...{ ns: 1e-6, us: 1e-3, µs: 1e-3, μs: 1e-3, ms: 1 },
  ...{ s: SECOND_MS, m: MINUTE_MS, h: HOUR_MS },
};
const GO_TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h)/gy;
const LONGEST_GO_DURATION_MS = 2 ** 63 / 1e6;

/** As Go's `time.ParseDuration` reads it, which is what Karpenter calls, but in any letter case that leaves no doubt. */
function goDurationMs(typed: string): number | undefined {
  if (minutesOrMonthsIn(typed) !== undefined) return undefined;
  const text = typed.trim().toLowerCase();
  const unsigned = text.replace(/^[+-]/, "");
  if (unsigned === "0") return 0;
  const terms = [...unsigned.matchAll(GO_TERM)];
  if (terms.length === 0 || terms.map(([term]) => term).join("") !== unsigned) return undefined;
  const sizeMs = terms.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (GO_UNITS_MS[unit] ?? 0), 0);
  if (sizeMs > LONGEST_GO_DURATION_MS) return undefined;
  return text.startsWith("-") ? -sizeMs : sizeMs;
}

function valueAt(key: string, { annotations }: { annotations: Labels }): string | undefined {
  return annotations[key]?.trim().toLowerCase();
}

export function asksToBeSkipped(pod: PodView): boolean {
  return valueAt(DRAIN_ANNOTATION, pod) === "skip";
}

/** A pod or a Namespace. People mark a Namespace with a label as readily as with an annotation. */
type Marked = { annotations: Labels; labels: Labels };

function says(key: string, word: string, marked: Marked): boolean {
  return (valueAt(key, marked) ?? marked.labels[key]?.toLowerCase()) === word;
}

export function asksForBestEffort(marked: Marked): boolean {
  return says(DRAIN_ANNOTATION, "best-effort", marked);
}

export function isBestEffortGroup(group: { tags: Labels } | undefined): boolean {
  return group !== undefined && asksForBestEffort({ annotations: group.tags, labels: {} });
}

export function isBestEffortNamespace(name: string, ask: Ask): boolean | "pending" {
  const namespace = ask("namespace", name);
  return namespace === "pending" ? namespace : typeof namespace === "object" && asksForBestEffort(namespace);
}

export function isReplaceable(marked: Marked): boolean {
  return says(LOCAL_DATA_ANNOTATION, "replaceable", marked);
}

function booleanOf(value = ""): "true" | "false" | undefined {
  if (YES.test(value)) return "true";
  return NO.test(value) ? "false" : undefined;
}

function isSurgeWord(value = ""): boolean {
  return value === "" || booleanOf(value) !== undefined;
}

/** Whether a pod asks for a copy or forbids one. Undefined if it does not say. An unclear word gets it none. */
export function surgeAnnotationOf(pod: PodView): "true" | "false" | undefined {
  return hasUnclearSurge(pod) ? "false" : booleanOf(valueAt(SURGE_ANNOTATION, pod));
}

export function hasUnclearSurge(pod: PodView): boolean {
  return !isSurgeWord(valueAt(SURGE_ANNOTATION, pod));
}

export function isSafeToEvict(pod: PodView): boolean {
  return valueAt(SAFE_TO_EVICT, pod) === "true";
}

/** Another controller's pod that belongs to its node as a DaemonSet's does, and has not asked to be evicted. */
export function standsForDaemonSetPod(pod: PodView): boolean {
  return valueAt(DAEMONSET_POD, pod) === "true" && valueAt(ENABLE_DS_EVICTION, pod) !== "true";
}

/** Whether a DaemonSet's pod asks to be evicted from a leaving node, or not to be. Undefined if it does not say. */
export function daemonEvictionWish(pod: PodView): boolean | undefined {
  const value = valueAt(ENABLE_DS_EVICTION, pod);
  return value === "true" || value === "false" ? value === "true" : undefined;
}

/** It has an emptyDir that its owner has not called disposable. */
export function losesLocalData(pod: PodView): boolean {
  if (!pod.usesEmptyDir || isSafeToEvict(pod)) return false;
  const disposable = valueAt(DISPOSABLE_VOLUMES, pod)?.split(",") ?? [];
  return !pod.emptyDirNames?.every((name) => disposable.some((each) => each.trim() === name));
}

export interface DoNotEvict {
  annotationKey: string;
  /** As messages name it. */
  mark: string;
  endsAtMs: number;
}

/** The annotation, if any, by which a pod asks at this moment not to be evicted. */
export function doNotEvictOf(pod: PodView, nowMs: number): DoNotEvict | undefined {
  const safety = valueAt(SAFE_TO_EVICT, pod) ?? "";
  if (NO.test(safety) || safety === "on-completion")
    return { annotationKey: SAFE_TO_EVICT, mark: `safe-to-evict: ${safety}`, endsAtMs: Infinity };
  if (YES.test(valueAt(DO_NOT_EVICT, pod) ?? ""))
    return { annotationKey: DO_NOT_EVICT, mark: "do-not-evict", endsAtMs: Infinity };

  const value = valueAt(DO_NOT_DISRUPT, pod) ?? "false";
  const durationMs = goDurationMs(pod.annotations[DO_NOT_DISRUPT] ?? "") ?? Infinity;
  const endsAtMs = (pod.startedAtMs ?? Infinity) + durationMs;
  if (value === "false" || durationMs <= 0 || nowMs >= endsAtMs) return undefined;
  const mark = endsAtMs === Infinity ? "do-not-disrupt" : `do-not-disrupt until ${formatTime(endsAtMs)}`;
  return { annotationKey: DO_NOT_DISRUPT, mark, endsAtMs };
}

const VOCABULARY: readonly { key: string; accepts(value: string, typed: string): boolean; otherwise: string }[] = [
  {
    key: DRAIN_ANNOTATION,
    accepts: (value) => ["skip", "best-effort"].includes(value),
    otherwise: 'is not "skip" or "best-effort", and is ignored',
  },
  {
    key: LOCAL_DATA_ANNOTATION,
    accepts: (value) => value === "replaceable",
    otherwise: 'is not "replaceable", and is ignored',
  },
  {
    key: SURGE_ANNOTATION,
    accepts: isSurgeWord,
    otherwise: 'is not "true" or "false", so that a pod which could have a copy holds its node',
  },
  {
    key: SAFE_TO_EVICT,
    accepts: (value) => NO.test(value) || ["true", "on-completion"].includes(value),
    otherwise: 'is not "true", "false" or "on-completion", and is ignored',
  },
  {
    key: DO_NOT_DISRUPT,
    accepts: (value, typed) => ["true", "false"].includes(value) || goDurationMs(typed) !== undefined,
    // Karpenter ignores such a value, but whoever wrote "yes" or "1d" wanted the pod protected.
    otherwise: 'is not "true", "false" or a duration such as 1h30m, and is taken as "true"',
  },
];

export function annotationWarnings(pod: PodView): Report[] {
  return VOCABULARY.flatMap(({ key, accepts, otherwise }): Report[] => {
    const value = valueAt(key, pod);
    if (value === undefined || accepts(value, pod.annotations[key] ?? "")) return [];
    const written = JSON.stringify(plainText(pod.annotations[key] ?? "", 60));
    const text = `pod ${nameOf(pod)} has ${key}: ${written}, which ${otherwise}`;
    return [{ event: "InvalidAnnotation", text, pod: nameOf(pod) }];
  });
}

function unknownWord(key: string, word: string, marked: Marked): string | undefined {
  const written = marked.annotations[key] ?? marked.labels[key];
  if (written === undefined || says(key, word, marked)) return undefined;
  return `${key}: ${JSON.stringify(plainText(written, 60))}, which is not "${word}", and is ignored`;
}

/** A misspelt word lifts nothing, and whoever wrote it would wonder why. */
export function namespaceWarnings(name: string, namespace: Marked): Report[] {
  return [
    unknownWord(DRAIN_ANNOTATION, "best-effort", namespace),
    unknownWord(LOCAL_DATA_ANNOTATION, "replaceable", namespace),
  ]
    .filter((fault) => fault !== undefined)
    .map((fault) => ({ event: "InvalidAnnotation", text: `namespace ${name} has ${fault}` }));
}

export function groupWarnings(group: { name: string; tags: Labels } | undefined): Report[] {
  const fault = group && unknownWord(DRAIN_ANNOTATION, "best-effort", { annotations: group.tags, labels: {} });
  return fault ? [{ event: "InvalidTag", text: `${group.name} has the tag ${fault}` }] : [];
}
