import { expect, test } from "vitest";
import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { MINUTE_MS } from "../../../src/core/model/time.ts";
import type { ActiveRollout } from "../../../src/core/rollout/active-rollout.ts";
import { OUTDATED_TAINT_KEY } from "../../../src/core/rollout/marks.ts";
import { type TaintEffectFacts, taintEffectOf } from "../../../src/core/rollout/taint-effect.ts";
import { selectorFor } from "../../../src/core/scheduling/selectors.ts";
import { GIB, node, pod, ZONE_LABEL } from "./views.ts";

const at = (minutes: number) => minutes * MINUTE_MS;

const outdated = (zone: string, changes: Partial<NodeView> = {}) =>
  node({ zone, taints: [{ key: OUTDATED_TAINT_KEY, effect: "NoSchedule" }], ...changes });

const rollout = (changes: Partial<ActiveRollout> = {}) => ({
  rollout: {
    groupName: "blue",
    startedAtMs: at(1),
    outdated: [outdated("b"), outdated("a")],
    replacements: [node({ readyChangedAtMs: at(2) })],
    scaleDownDisabled: [],
    paused: false,
    ...changes,
  },
});

const pending = (changes: Partial<PodView> = {}, volumeZone?: string, sinceMs = at(10)) => {
  const volumePlacements = volumeZone ? [[selectorFor({ [ZONE_LABEL]: volumeZone })]] : [];
  return { stuck: [{ pod: pod(changes), sinceMs, volumePlacements }] };
};

function effectAt(minutes: number, changes: Partial<TaintEffectFacts>) {
  const facts = { ...rollout(), stuck: [], capacityComing: false, softened: new Map(), roomTimeoutMs: at(8) };
  return taintEffectOf({ ...facts, ...changes }, at(minutes));
}

test.each([
  ["soft with no replacement", rollout({ replacements: [] }), false],
  [
    "soft until a replacement is Ready",
    rollout({ replacements: [node({ ready: false, readyChangedAtMs: 0 })] }),
    false,
  ],
  ["soft while the rollout is paused", rollout({ paused: true }), false],
  ["hard once a replacement is Ready", rollout(), true],
])("the taint is %s", (_, changes, hard) => {
  expect(effectAt(5, changes).hard).toBe(hard);
});

const zoneA = { softened: new Map([["a", at(11)]]) };
const newerNode = rollout({ replacements: [node({ readyChangedAtMs: at(12) })] });

test.each<[string, Partial<TaintEffectFacts>, number, string[], number]>([
  ["a Pending pod first gives cluster-autoscaler a minute", pending(), 10.5, [], 11],
  ["then one zone is softened", pending(), 11, ["a"], 11.5],
  ["that zone gets a moment to take the pod", { ...pending(), ...zoneA }, 11.25, ["a"], 11.5],
  ["then the next zone is softened", { ...pending(), ...zoneA }, 11.5, ["a", "b"], 12],
  ["capacity on its way gets the whole room timeout", { ...pending(), capacityComing: true }, 17, [], 18],
  ["only the zone of the pod's volume is softened", pending({}, "b"), 11, ["b"], 11.5],
  ["a pod that was Pending before the rollout softens nothing", pending({}, undefined, 0), 20, [], Infinity],
  [
    "a pod too large for the old nodes softens nothing",
    pending({ requests: { cpuMillis: 1, memoryBytes: 99 * GIB, pods: 1 } }),
    20,
    [],
    Infinity,
  ],
  [
    "a cordoned node is no reason to soften its zone",
    { ...pending(), ...rollout({ outdated: [outdated("a", { cordoned: true }), outdated("b")] }) },
    11,
    ["b"],
    11.5,
  ],
  ["a zone stays soft until another replacement is Ready", zoneA, 20, ["a"], Infinity],
  ["and is then hard again", { ...zoneA, ...newerNode }, 20, [], Infinity],
  ["unless a pod still needs it", { ...zoneA, ...newerNode, ...pending({}, "a") }, 20, ["a"], Infinity],
])("%s", (_, changes, minutes, zones, wakeAtMinutes) => {
  const { softened, wakeAtMs } = effectAt(minutes, changes);
  expect([[...softened.keys()], wakeAtMs]).toEqual([zones, at(wakeAtMinutes)]);
});
