/** What lastcall cannot read, or could read in two ways, stops it, and never stands for "go ahead". */
import { expect, test } from "vitest";
import { LAUNCH_FIRST } from "../fixture.ts";
import { newVersion, refreshesOf } from "../rollouts/fixture.ts";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE, SECOND } from "../world/clock.ts";
import { brakesOf, resume } from "../world/controls.ts";
import type { World } from "../world/world.ts";
import { app, CONTINUED, group, policyFixture } from "./fixture.ts";

const AT = '"2026-03-04T08:15:31.000Z"';
const controls = (pauses: string, v = 1) => `{"v":${v},"pauses":[${pauses}],"releases":[],"overrules":[]}`;
const annotationsOf = ({ api }: World) => api.leases.get("lastcall").annotations;

function annotate({ api }: World, key: string, text: string) {
  const lease = api.leases.get("lastcall");
  api.writeLease("lastcall", { ...lease, annotations: { ...lease.annotations, [key]: text } }, lease);
}

test.for([
  ["one bad field", controls(`{"at":${AT},"until":"tomorrow"}`), "pauses[0].until"],
  ["one bad entry", controls(`{"at":${AT}},"blue-1"`), "pauses[1]"],
  ["bad JSON", controls(`{"at":${AT}},`), "it is not JSON"],
  ["a later version", controls(`{"at":${AT}}`, 2), "a later release"],
])("controls with %s hold a node until someone resumes, and the log says why", async ([, text, cause]) => {
  const { world, cloud, ids, pass, evicted, logged, untilGone, metric } = await policyFixture();
  annotate(world, "lastcall/controls", text);
  await pass(5 * SECOND);

  cloud.scaleIn(ids[0]);
  await pass(HOUR);
  world.leader().kill();
  await pass(HOUR);

  expect(evicted()).toEqual([]);
  expect(logged("Paused")[0].text).toContain(cause);
  expect(logged("Paused")[0].text).toContain("lastcall resume");
  expect(await metric("paused_seconds")).toBeCloseTo(7205, -1);
  expect(annotationsOf(world)["lastcall/unreadable-controls"]).toBe(text);
  resume(world);
  await untilGone(ids[0]);
});

test("unreadable controls give way before the hook runs out, as any pause does", async () => {
  const { world, cloud, ids, pass, cutOff, endings } = await policyFixture();
  annotate(world, "lastcall/controls", "{");
  await pass(5 * SECOND);

  cloud.scaleIn(ids[0]);
  await pass(8 * HOUR);
  expect(endings(ids[0])).toEqual([]);
  await pass(HOUR);

  expect([cutOff, endings(ids[0])]).toMatchObject([[], [CONTINUED]]);
});

test.for(["lastcall/brakes", "lastcall/rollouts"])(
  "a new leader that cannot read %s moves no pod, and leaves the refresh suspended",
  async (key) => {
    const six = [0, 1, 2, 3, 4, 5];
    const { world, cloud, pass, evicted, readyCount, startRefresh, logged, calls } = await policyFixture({
      groups: [group("blue", { desired: 6 })],
      apps: [app("web", [...six, ...six])],
      nodeSize: { podsPerNode: 20 },
    });
    world.kubelets.podFault = { as: "crash", apps: ["web"] };
    startRefresh(LAUNCH_FIRST);
    await pass(HOUR);
    expect(brakesOf(world)).toMatchObject([{ stage: "stopped" }]);
    const done = () => [evicted().length, calls("ResumeProcesses").length, calls("CompleteLifecycleAction").length];
    const before = done();

    world.leader().kill();
    annotate(world, key, annotationsOf(world)[key].replace('"v":1', '"v":2'));
    await pass(HOUR);

    expect([done(), readyCount("web"), [...cloud.group("blue").suspended]]).toEqual([before, 12, ["InstanceRefresh"]]);
    expect(logged("Paused")[0]?.text).toContain(key);
  },
);

const tagged = (tags: object) => [
  group("blue", { tags: { ...OUR_TAGS, ...tags }, launchTemplate: { version: "$Latest" } }),
];

test.for([
  ["lastcall/max-age", "3M", "write 3min for minutes, or 90d for months"],
  ["lastcall/max-age", "3m", "write 3min for minutes, or 90d for months"],
  ["lastcall/max-node-age", "off", "lastcall/max-age"],
  ["lastcall/Windows", "Sat 00:00-04:00", "lastcall/window"],
  ["lastcall/rollout", '{"v":2}', "a later release"],
])(
  "with the tag %s=%s no node is replaced by age, not even by the controller's own limit",
  async ([key, text, fix]) => {
    const { pass, logged } = await policyFixture({ groups: tagged({ [key]: text }), flags: { maxNodeAge: "1h" } });

    await pass(2 * HOUR);

    expect(logged("Replacing").length).toBe(0);
    expect(logged("InvalidTag").map(({ text }) => text)).toEqual([expect.stringContaining(fix)]);
  },
);

test("a refresh is not tried again because the record of the last attempt cannot be read", async () => {
  const groups = tagged({ "lastcall/auto-refresh": "true", "lastcall/auto-refresh-tried": '{"v":1,"target":7}' });
  const { world, pass, logged } = await policyFixture({ groups });
  newVersion(world, "blue");

  await pass(HOUR);

  expect([refreshesOf(world), logged("InvalidTag").length]).toEqual([[], 1]);
});

test("a pod whose lastcall/surge is no clear word is neither copied nor evicted, until it is one", async () => {
  const s = await policyFixture({ apps: [app("writer", [0], { annotations: { "lastcall/surge": "never" } })] });
  s.cloud.scaleIn(s.ids[0]);
  await s.pass(30 * MINUTE);
  expect([s.lowestReady.writer, s.mostPods.writer]).toEqual([1, 1]);
  expect(s.logged("Blocked")[0].text).toContain("lastcall/surge=false");

  const annotations = { "lastcall/surge": "false" };
  s.world.workloads.apply({ name: "writer", annotations });
  s.world.api.pods.update(s.podNamed("writer-1").uid, { annotations });
  await s.untilGone(s.ids[0]);
  expect(s.mostPods.writer).toBe(1);
});
