import { expect, test } from "vitest";
import { abandonSurgePatch, ownerOf, surgeOf, surgeRecordOf } from "../../src/core/drain/surge-record.ts";
import { slimPod } from "../../src/kube/pods.ts";

/** Clusters hold text like this across upgrades. Never edit it to make a test pass. */
const VERSION_1 =
  '{"v":1,"podUid":"p1","hash":"5d8f","replicaSet":{"name":"web-5d8f","uid":"r1"},"at":"2026-03-04T08:00:00.000Z"}';
const VERSION_1_UNDONE =
  '{"v":1,"podUid":"p1","hash":"5d8f","replicaSet":{"name":"web-5d8f","uid":"r1"},"at":"2026-03-04T08:00:00.000Z","available":1,"undoneAt":"2026-03-04T08:00:09.000Z"}';

const at = (seconds: number) => Date.UTC(2026, 2, 4, 8, 0, seconds);
const podWith = (text: string, { uid = "p1", labels = {} } = {}) =>
  slimPod({ metadata: { uid, labels, annotations: { "lastcall/surged": text } } });

test("a surge that the first release began is taken over, with the pod's ReplicaSet", () => {
  const replicaSet = { name: "web-5d8f", uid: "r1" };
  expect(surgeOf(podWith(VERSION_1))).toEqual({ v: 1, podUid: "p1", hash: "5d8f", replicaSet, at: at(0) });
  expect(ownerOf(podWith(VERSION_1))).toEqual({ kind: "ReplicaSet", ...replicaSet });
});

test("an undone surge is remembered, is no longer under way, and is written as it is read", () => {
  const pod = podWith(VERSION_1_UNDONE, { labels: { "pod-template-hash": "5d8f" } });

  expect(surgeRecordOf(pod)).toMatchObject({ available: 1, undoneAt: at(9) });
  expect(surgeOf(pod)).toBeUndefined();
  expect(abandonSurgePatch(surgeRecordOf(pod), false, at(9)).annotations["lastcall/surged"]).toBe(VERSION_1_UNDONE);
});

test("a record copied to another pod counts for nothing", () => {
  expect(surgeRecordOf(podWith(VERSION_1, { uid: "p2" }))).toBeUndefined();
});
