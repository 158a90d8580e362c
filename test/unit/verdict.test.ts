import { expect, test } from "vitest";
import { LEAVING_TAINT } from "../../src/core/drain/marks.ts";
import { DEPARTURE_ANNOTATION, departureFormat } from "../../src/core/drain/record.ts";
import { verdictFor } from "../../src/core/drain/verdict.ts";
import { node, pod } from "./rollout/views.ts";

const FENCED_AT_MS = 1_000_000;
const marks = { cordon: true, balancerLabel: true };
const record = departureFormat.write({ v: 1, instanceId: "i-1", cause: "hook", fencedAt: FENCED_AT_MS, marks });

test.for([
  ["workload", 0],
  ["returned-pod", 10_000],
] as const)("a third returning pod with no toleration is %s if made %i ms after the fence", ([verdict, afterMs]) => {
  const facts = {
    node: node({
      instanceId: "i-1",
      cordoned: true,
      taints: [LEAVING_TAINT],
      annotations: { [DEPARTURE_ANNOTATION]: record },
    }),
    deadline: undefined,
    ownPod: undefined,
    returns: new Map([["p", 3]]),
  };
  expect(verdictFor(pod({ uid: "p", createdAtMs: FENCED_AT_MS + afterMs }), facts, FENCED_AT_MS + 20_000)).toBe(
    verdict,
  );
});

test.for([
  ["ReplicaSet", "skipped"],
  ["DaemonSet", "stays"],
] as const)("a %s's pod with lastcall/drain: skip is %s", ([kind, verdict]) => {
  const facts = { node: node(), deadline: undefined, ownPod: undefined, returns: new Map() };
  const annotated = pod({ owner: { kind, name: "agent", uid: "u" }, annotations: { "lastcall/drain": "SKIP " } });
  expect(verdictFor(annotated, facts, 0)).toBe(verdict);
});
