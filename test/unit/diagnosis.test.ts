import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { lifecycleOf } from "../../src/aws/lifecycle.ts";
import { diagnose } from "../../src/core/diagnosis/diagnose.ts";
import { LEAVING_TAINT } from "../../src/core/drain/marks.ts";
import { DEPARTURE_ANNOTATION, departureFormat } from "../../src/core/drain/record.ts";
import { BLOCKER_KINDS } from "../../src/core/model/blockers.ts";
import { DEFAULT_POLICY } from "../../src/core/model/policy.ts";
import { MINUTE_MS } from "../../src/core/model/time.ts";
import { ID, SENT_MS as NOW_MS } from "./samples.ts";

const HOOK = { name: "lastcall-drain", transition: "terminate", timeoutMs: 20 * MINUTE_MS, capMs: 2000 * MINUTE_MS };
const MANUAL = readFileSync(new URL("../../docs/troubleshooting.md", import.meta.url), "utf8");

function recording(fields: object) {
  const record = { v: 1, instanceId: ID, cause: "hook", marks: { cordon: true, balancerLabel: false }, ...fields };
  return {
    name: "n1",
    instanceId: ID,
    ready: true,
    cordoned: true,
    taints: [LEAVING_TAINT],
    annotations: { [DEPARTURE_ANNOTATION]: departureFormat.write(record) },
  };
}

function diagnoseOne({ state = "Terminating:Wait", node, activities = [], controller = { running: true } }) {
  const group = { name: "blue", desired: 0, tags: {}, suspended: [], balancerIds: [] };
  const members = [{ instance: { id: ID, groupName: "blue", lifecycle: lifecycleOf(state) }, node }];
  return diagnose({
    ...{ nowMs: NOW_MS, controller, looseNodes: [], pendingPods: [], pods: new Map() },
    groups: [{ group, members, hooks: [HOOK], ourHooks: [HOOK] }],
    activities: new Map([["blue", activities]]),
    policy: DEFAULT_POLICY,
    ask: () => "unavailable",
  });
}

test.for(BLOCKER_KINDS)("a recorded %s blocker is passed on, and the manual explains it", (kind) => {
  const node = recording({ progress: { phase: "queue", since: NOW_MS, blockers: [{ kind, text: "as recorded" }] } });

  expect(diagnoseOne({ node })).toMatchObject([{ cause: kind, node: "n1", chain: ["as recorded"] }]);
  expect(MANUAL).toContain(`\`${kind}\``);
});

test("a waiting instance of which nothing is known is still listed", () => {
  expect(diagnoseOne({})).toMatchObject([{ cause: "leaving", instanceId: ID }]);
});

test("an instance whose launch is buried under a large scale-out has not failed to join", () => {
  const activities = [
    { instanceId: "i-other", transition: "launch", status: "running", startedAtMs: NOW_MS - MINUTE_MS },
  ];

  expect(diagnoseOne({ state: "InService", activities })).toMatchObject([{ cause: "joining" }]);
});

test("with no controller, time is counted from the earliest that the last heartbeat can have been", () => {
  const hookOpenedAt = NOW_MS - 60 * MINUTE_MS;
  const controller = { running: false, lastSeenAtMs: NOW_MS - 2 * MINUTE_MS };
  const interruption = { kind: "spot", at: NOW_MS + MINUTE_MS };

  expect(diagnoseOne({ node: recording({ hookOpenedAt }), controller })).toMatchObject([{ secondsLeft: 13 * 60 }]);
  expect(diagnoseOne({ node: recording({ hookOpenedAt, interruption }), controller })).toMatchObject([
    { secondsLeft: 60 },
  ]);
});

test("a node that is still not cordoned a minute into its hook is not called routine", () => {
  const node = { ...recording({}), cordoned: false, taints: [], annotations: {} };
  const begun = (agoMs) => [
    { instanceId: ID, transition: "terminate", status: "running", startedAtMs: NOW_MS - agoMs },
  ];

  expect(diagnoseOne({ node, activities: begun(MINUTE_MS) })).toMatchObject([{ cause: "api-error" }]);
  expect(diagnoseOne({ node, activities: begun(MINUTE_MS / 2) })).toMatchObject([{ cause: "leaving" }]);
});

test.for(["local-data", "successor", "last-endpoint", "room", "surge", "lookup"])(
  "a %s hold that has its ways out is not routine, even on a node that has been reopened",
  (kind) => {
    const blockers = [{ kind, text: "as recorded", app: "Deployment shop/web", advice: "mend it" }];
    const progress = { phase: "scheduled", since: NOW_MS, deadline: NOW_MS + MINUTE_MS, blockers };

    expect(diagnoseOne({ node: recording({ progress }) })).toMatchObject([
      { cause: kind, routine: false, app: "Deployment shop/web", advice: "mend it", secondsLeft: 60 },
    ]);
  },
);
