import { planDrain } from "../../src/core/drain/planner.ts";
import { UNSTARTED_DRAIN } from "../../src/core/drain/view.ts";
import { marksPatch } from "../../src/core/marks/patch.ts";
import { DEFAULT_POLICY } from "../../src/core/model/policy.ts";
import { node, pod } from "./rollout/views.ts";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
/** When the hook opened, the node was cordoned and its drain began. */
export const START = Date.UTC(2026, 0, 1);
const GIVES_UP_AT = START + 10 * MINUTE;

export const deadlineIn = (windowMs: number, changes = {}) => ({
  ...{ atMs: START + windowMs, hardAtMs: START + windowMs, windowMs, retains: false },
  ...changes,
});

export const unmarkedNode = () => node({ instanceId: "i-1", annotations: {}, cordoned: false });

export function markedNode(record = {}, changes = {}) {
  const bare = unmarkedNode();
  const wanted = { v: 1, instanceId: "i-1", cause: "hook", fencedAt: START, drainStartedAt: START, ...record } as const;
  const { labels, ...patch } = marksPatch(bare, { drain: { ...wanted, cordons: wanted.fencedAt !== undefined } });
  return { ...bare, ...patch, labels: { ...bare.labels, ...labels }, ...changes };
}

export const replica = (name: string, changes = {}) => pod({ name, uid: name, finalizers: [], ...changes });

export const budget = (changes = {}) => ({
  ...{ uid: "b1", version: "1", namespace: "shop", name: "web", selector: [], mayTryAtMs: 0 },
  ...{ disruptionsAllowed: 1, healthyPods: 3, neededPods: 2, expectedPods: 3 },
  ...changes,
});

/** Answers by the source's name. A function is given the query's arguments, and a name left out is `pending`. */
export const answering = (sources: Record<string, unknown>) => ({
  answerTo({ name, args }) {
    if (!(name in sources)) return "pending";
    return typeof sources[name] === "function" ? sources[name](...args) : sources[name];
  },
  givesUpAtMs: () => GIVES_UP_AT,
});

/** Plans for a node whose drain has begun, `afterMs` after `START`. */
export function planAfter(
  afterMs: number,
  { known = {}, policy = {}, isUnrecorded, ...changes }: Record<string, unknown> = {},
) {
  const view = {
    ...UNSTARTED_DRAIN,
    ...{ instanceId: "i-1", node: markedNode(), pods: [], deadline: deadlineIn(8 * HOUR), connectionsEndAtMs: 0 },
    ...{ startedAtMs: START, fenceSeenAtMs: START, hardFenceSeenAtMs: START, emptySinceMs: START, admittedAtMs: START },
    answers: answering({
      attachments: [],
      balancers: [],
      volumes: [],
      namespace: { labels: {}, annotations: {} },
      ...(known as object),
    }),
    ...changes,
  };
  const planOn = (node: object) =>
    planDrain({ ...view, node } as never, { ...DEFAULT_POLICY, ...(policy as object) }, START + afterMs);
  const plan = planOn(view.node);
  // In a real drain, the patch that begins it has recorded the apps.
  const mark = plan.actions.find((action) => action.kind === "mark");
  const awaitsRecord = !isUnrecorded && plan.holds.some(({ blocker }) => blocker.text.endsWith("records its app"));
  return mark && awaitsRecord ? planOn({ ...view.node, annotations: mark.patch.annotations }) : plan;
}

/** The phase, then each action but the Node's patch, each wait and each note. */
export function gistOf({ phase, actions, holds, notes }: ReturnType<typeof planAfter>) {
  const doing = actions.flatMap((action) =>
    action.kind === "mark" ? [] : [action.kind, action.pod?.name].join(" ").trim(),
  );
  const waits = holds.map(({ blocker }) => `wait ${blocker.kind}`);
  return `${phase}: ${[...doing, ...waits, ...notes.map(({ event }) => event)].join(", ")}`.trim();
}
