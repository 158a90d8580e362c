import { describe, expect, test } from "vitest";
import {
  BALANCER_EXCLUSION_LABEL,
  hasDepartureMarks,
  isFenced,
  isHardFenced,
  LEAVING_TAINT,
} from "../../src/core/drain/marks.ts";
import { SCALE_DOWN_DISABLED_ANNOTATION } from "../../src/core/drain/shield.ts";
import { type DrainWish, marksPatch } from "../../src/core/marks/patch.ts";
import type { NodeView } from "../../src/core/model/cluster.ts";
import type { NodePatch } from "../../src/core/model/ports.ts";
import type { Taint } from "../../src/core/model/scheduling.ts";
import { cleanUpNodes } from "../../src/core/rollout/clean-up.ts";
import {
  hasRolloutMarks,
  NO_MARKS,
  OUTDATED_TAINT_KEY,
  type RolloutMarks,
  withoutOutdatedCordon,
} from "../../src/core/rollout/marks.ts";
import { instance, node } from "./rollout/views.ts";

const GPU_TAINT: Taint = { key: "gpu", effect: "NoSchedule" };

const gpuNode = (changes: Partial<NodeView> = {}) =>
  node({ instanceId: "i-1", cordoned: false, annotations: {}, taints: [GPU_TAINT], ...changes });

const markPatch = (each: NodeView, drain: DrainWish) =>
  marksPatch(each, { drain: { cordons: drain.fencedAt !== undefined, ...drain } });
const unmarkPatch = (each: NodeView) => marksPatch(each, { drain: null });
const rolloutPatch = (each: NodeView, rollout: RolloutMarks) => marksPatch(each, { rollout });

function patched(before: NodeView, patch: NodePatch = {}): NodeView {
  const merged = (field: "labels" | "annotations") =>
    Object.fromEntries(Object.entries({ ...before[field], ...patch[field] }).filter(([, value]) => value !== null));
  return { ...before, ...patch, labels: merged("labels"), annotations: merged("annotations") } as NodeView;
}

describe("a drain's cordon, taint and label", () => {
  const scheduled = { v: 1, instanceId: "i-1", cause: "hook" } as const;
  const cordoned = { ...scheduled, fencedAt: 1000 };
  const draining = { ...cordoned, drainStartedAt: 2000 };
  const marked = (before: NodeView, record: Parameters<typeof markPatch>[1]) =>
    patched(before, markPatch(before, record));

  test.each([
    ["a scheduled drain only leaves a record", scheduled, false, undefined],
    ["a node that has yet to begin is closed, but still gets traffic", cordoned, true, undefined],
    ["a draining node also leaves its load balancers", draining, true, "true"],
  ])("%s, in one patch", (_, record, isCordoned, label) => {
    const after = marked(gpuNode(), record);
    expect(after.cordoned).toBe(isCordoned);
    expect(after.taints).toEqual(isCordoned ? [GPU_TAINT, LEAVING_TAINT] : [GPU_TAINT]);
    expect(after.labels[BALANCER_EXCLUSION_LABEL]).toBe(label);
    expect([isFenced(after), hasDepartureMarks(after)]).toEqual([isCordoned, true]);
    expect(markPatch(after, record)).toBeUndefined();
  });

  test.each<[string, Partial<NodeView>]>([
    ["uncordons the node", { cordoned: false }],
    ["removes the taint", { taints: [GPU_TAINT] }],
  ])("come back after someone %s", (_, change) => {
    const tampered = { ...marked(gpuNode(), draining), ...change };
    expect([isHardFenced(tampered), isHardFenced(marked(tampered, draining))]).toEqual([false, true]);
  });

  test.each<[string, Partial<NodeView>]>([
    ["a plain node", {}],
    ["a node that an operator had cordoned", { cordoned: true }],
    ["a node that was already excluded from load balancers", { labels: { [BALANCER_EXCLUSION_LABEL]: "" } }],
  ])("are removed to leave %s as it was", (_, changes) => {
    const after = marked(marked(gpuNode(changes), cordoned), draining);
    expect(patched(after, unmarkPatch(after))).toEqual(gpuNode(changes));
  });

  test("one loop's patch keeps what the others wish for", () => {
    const before = patched(
      gpuNode(),
      marksPatch(gpuNode(), { drain: draining, rollout: { ...NO_MARKS, taint: "hard" } }),
    );
    expect(marksPatch(before, {})).toBeUndefined();
    expect(marksPatch(before, { isPaused: true })).toEqual({ annotations: { "lastcall/shield": expect.any(String) } });
    expect([isFenced(before), before.cordoned]).toEqual([true, false]);
  });

  test("a record copied from another instance uncordons nothing", () => {
    const copied = { ...marked(gpuNode(), draining), instanceId: "i-2" };
    expect(patched(copied, unmarkPatch(copied)).cordoned).toBe(true);
  });
});

describe("a rollout's taint and annotation", () => {
  const marked = (before: NodeView, marks: RolloutMarks) => patched(before, rolloutPatch(before, marks));
  const scaleDown = (value: string | undefined) =>
    gpuNode({ annotations: value === undefined ? {} : { [SCALE_DOWN_DISABLED_ANNOTATION]: value } });

  test.each([
    [undefined, "soft", "PreferNoSchedule"],
    ["soft", "hard", "NoSchedule"],
    ["hard", "soft", "PreferNoSchedule"],
    ["hard", undefined, undefined],
  ] as const)("going from %s to %s leaves the effect %s, and other taints", (from, to, effect) => {
    const after = marked(marked(gpuNode(), { ...NO_MARKS, taint: from }), { ...NO_MARKS, taint: to });
    expect(after.taints).toEqual(effect ? [GPU_TAINT, { key: OUTDATED_TAINT_KEY, effect }] : [GPU_TAINT]);
    expect(hasRolloutMarks(after)).toBe(effect !== undefined);
    expect(rolloutPatch(after, { ...NO_MARKS, taint: to })).toBeUndefined();
  });

  test.each([undefined, "false", "true"])("scale-down-disabled is set, and then goes back to %s", (value) => {
    const during = marked(scaleDown(value), { taint: undefined, scaleDownDisabled: true });
    expect(during.annotations[SCALE_DOWN_DISABLED_ANNOTATION]).toBe("true");
    expect(marked(during, NO_MARKS)).toEqual(scaleDown(value));
  });

  test("a value that someone set during the rollout stays", () => {
    const during = marked(gpuNode(), { taint: undefined, scaleDownDisabled: true });
    const edited = patched(during, { annotations: { [SCALE_DOWN_DISABLED_ANNOTATION]: "false" } });
    expect(marked(edited, NO_MARKS)).toEqual(scaleDown("false"));
  });
});

describe("the shield from cluster-autoscaler", () => {
  const STEPS = {
    roll: (each: NodeView) => rolloutPatch(each, { ...NO_MARKS, scaleDownDisabled: true }),
    end: (each: NodeView) => rolloutPatch(each, NO_MARKS),
    drain: (each: NodeView) => markPatch(each, { v: 1, instanceId: "i-1", cause: "spot", fencedAt: 1000 }),
    hook: (each: NodeView) => markPatch(each, { v: 1, instanceId: "i-1", cause: "hook" }),
    stay: unmarkPatch,
    pause: (each: NodeView) => marksPatch(each, { isPaused: true }),
    resume: (each: NodeView) => marksPatch(each, { isPaused: false }),
  };

  test.each([
    "hook stay",
    "roll drain end stay",
    "roll drain stay end",
    "drain roll stay end",
    "pause drain roll resume stay end",
  ])("stands until the last of %s, which gives back the node's own value", (steps) => {
    for (const value of [undefined, "false", "true"]) {
      const first = gpuNode({ annotations: value ? { [SCALE_DOWN_DISABLED_ANNOTATION]: value } : {} });
      const last = steps.split(" ").reduce((each, step, index) => {
        if (index > 0) expect(each.annotations[SCALE_DOWN_DISABLED_ANNOTATION]).toBe("true");
        return patched(each, STEPS[step](each));
      }, first);
      expect(last).toEqual(first);
    }
  });

  /** Clusters hold text like this across upgrades. Never edit it to make a test pass. */
  test.each([
    ['{"v":1,"previous":"false"}', true, "end"],
    ['{"v":1,"previous":"false","for":["drain","pause"]}', false, "resume"],
    ['{"v":1,"previous":"false","for":["a-later-reason"]}', true, "end"],
  ])("stored as %s is a rollout's: %s, and outlasts a drain until %s", (text, isRollouts, step) => {
    const found = gpuNode({ annotations: { [SCALE_DOWN_DISABLED_ANNOTATION]: "true", "lastcall/shield": text } });
    expect(hasRolloutMarks(found)).toBe(isRollouts);
    const stayed = [STEPS.drain, STEPS.stay].reduce((each, next) => patched(each, next(each)), found);
    expect(stayed.annotations[SCALE_DOWN_DISABLED_ANNOTATION]).toBe("true");
    expect(patched(stayed, STEPS[step](stayed)).annotations).toEqual({ [SCALE_DOWN_DISABLED_ANNOTATION]: "false" });
  });
});

describe("marks that let DaemonSets on", () => {
  const fenced = { v: 1, instanceId: "i-1", cause: "request", fencedAt: 1000 } as const;
  const STEPS = {
    close: (each: NodeView) => rolloutPatch(each, { ...NO_MARKS, taint: "cordon" }),
    harden: (each: NodeView) => rolloutPatch(each, { ...NO_MARKS, taint: "hard" }),
    soften: (each: NodeView) => rolloutPatch(each, { ...NO_MARKS, taint: "soft" }),
    end: (each: NodeView) => rolloutPatch(each, NO_MARKS),
    drain: (each: NodeView) => markPatch(each, fenced),
    wait: (each: NodeView) => markPatch(each, { ...fenced, softTaint: { since: 2000 } }),
    empty: (each: NodeView) => markPatch(each, { ...fenced, softTaint: { since: 2000, until: 3000 } }),
    stay: unmarkPatch,
  };
  const following = (steps: string, first = gpuNode()) =>
    steps.split(" ").reduce((each, step) => patched(each, STEPS[step](each)), first);
  const hardKeysOn = ({ taints }: NodeView) =>
    taints.filter(({ effect }) => effect === "NoSchedule").map(({ key }) => key);

  test.each([
    ["close", true],
    ["close soften", false],
    ["close harden", false],
    ["close drain end", true],
    ["close drain stay", true],
    ["drain close stay", true],
    ["drain close end", true],
  ])("after %s the node is cordoned: %s", (steps, isCordoned) => {
    expect(following(steps).cordoned).toBe(isCordoned);
  });

  const ROUND_TRIPS = [
    "close end",
    "harden close soften close end",
    "close drain stay end",
    "close drain end stay",
    "drain close stay end",
    "drain close end stay",
    "harden drain wait harden empty stay end",
  ];

  test.each(ROUND_TRIPS)("after %s the node is as it was, with or without an operator's cordon", (steps) => {
    for (const cordoned of [false, true])
      expect(following(steps, gpuNode({ cordoned }))).toEqual(gpuNode({ cordoned }));
  });

  test("a drain that waits softens both taints, and the rollout does not harden its own again", () => {
    const waiting = following("harden drain wait harden");
    expect(hardKeysOn(waiting)).toEqual([GPU_TAINT.key]);
    expect([isFenced(waiting), isHardFenced(waiting)]).toEqual([true, false]);
    expect([STEPS.wait(waiting), STEPS.harden(waiting)]).toEqual([undefined, undefined]);
    expect(isHardFenced(following("empty", waiting))).toBe(true);
  });

  test("a NoSchedule taint that an earlier release added beside the soft one is merged with it", () => {
    const waiting = following("drain wait");
    const both = { ...waiting, taints: [...waiting.taints, LEAVING_TAINT] };
    expect(following("wait", both).taints).toEqual(waiting.taints);
    expect(following("drain", both).taints).toEqual([GPU_TAINT, LEAVING_TAINT]);
  });

  test.each(["close", "close drain"])("an abort with no controller leaves no mark after %s", (steps) => {
    let each = following(steps);
    for (let round = 0; round < 2; round++) {
      const members = [{ instance: instance(), node: each }];
      const step = cleanUpNodes("abort", { members } as never, { hasController: false } as never);
      for (const { kind, patches } of step?.operations ?? [])
        each = patched(each, kind === "uncordon" ? unmarkPatch(each) : patches[0].patch);
    }
    expect(each).toEqual(gpuNode());
  });

  test("the cordon comes back after someone removes it", () => {
    expect(following("close", { ...following("close"), cordoned: false }).cordoned).toBe(true);
  });

  /** Clusters hold text like this across upgrades. Never edit it to make a test pass. */
  const VERSION_1 = { "lastcall/outdated-cordon": '{"v":1,"instanceId":"i-1"}' };

  test.each([
    ["i-1", false],
    ["i-2", true],
  ])("a version 1 record of i-1's cordon, found on %s, leaves cordoned: %s", (instanceId, isCordoned) => {
    const found = gpuNode({ instanceId, cordoned: true, annotations: VERSION_1 });
    expect(hasRolloutMarks(found)).toBe(true);
    expect(following("end", found)).toEqual(gpuNode({ instanceId, cordoned: isCordoned }));
  });

  test("a version 1 record of scale-down-disabled gives back the node's earlier value", () => {
    const annotations = { [SCALE_DOWN_DISABLED_ANNOTATION]: "true", "lastcall/shield": '{"v":1,"previous":"false"}' };
    expect(following("end", gpuNode({ annotations })).annotations).toEqual({
      [SCALE_DOWN_DISABLED_ANNOTATION]: "false",
    });
  });

  test("only a rollout's own cordon is overlooked, with the taint that Kubernetes adds for it", () => {
    const closed = following("close");
    const taints = [...closed.taints, { key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" }];
    expect(withoutOutdatedCordon({ ...closed, taints })).toEqual({ ...closed, cordoned: false });
    for (const other of [following("close drain"), following("close", gpuNode({ cordoned: true }))])
      expect(withoutOutdatedCordon(other).cordoned).toBe(true);
  });
});
