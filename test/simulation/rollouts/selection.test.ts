/** Which nodes a rotation takes, in which order, and what it says when there are none. */
import { expect, test } from "vitest";
import { OUR_TAGS } from "../scenario.ts";
import { HOUR, MINUTE } from "../world/clock.ts";
import { clean, group, outcomeOf, type RolloutFixture, rolloutFixture } from "./fixture.ts";
import { aborting, enroll, Operator, pass, rotate, run } from "./operator.ts";

/** Machines of these launch template versions run kubelet 1.33. */
function runOldKubelet({ api, cloud }: RolloutFixture, isOld: (groupName: string, version: string) => boolean) {
  const downgrade = ({ uid, instanceId = "" }) => {
    const { groupName = "", template } = cloud.instance(instanceId);
    if (isOld(groupName, String(template?.version))) api.nodes.update(uid, { kubeletVersion: "v1.33.4" });
  };
  api.nodes.all().forEach(downgrade);
  api.nodes.listeners.add(({ before, after }) => before || api.later(0, () => downgrade(after)));
}

test.for(["1", "2"])(
  "rotate --kubelet-version --batch %s halts at the first new node of that version, and finishes once that is mended",
  async (batch) => {
    const world = await rolloutFixture([group("blue", { launchTemplate: { version: "$Latest" } }), group("red")]);
    runOldKubelet(world, (_, version) => version === "1");
    const command = rotate({ kubeletVersion: "1.33", batch });
    const reds = world.cloud.instancesOf("red");

    for (const attempt of ["first", "second"]) {
      const halted = { result: "halted", reason: expect.stringContaining("red still launches kubelet v1.33.4") };
      expect(await run(world, command), attempt).toMatchObject(halted);
      expect(world.cloud.instancesOf("red"), attempt).toEqual(expect.arrayContaining(reds));
    }

    const LaunchTemplate = { LaunchTemplateName: "red", Version: "2" };
    world.cloud.apply("autoscaling", "UpdateAutoScalingGroup", { AutoScalingGroupName: "red", LaunchTemplate });
    expect(await run(world, command)).toMatchObject({ result: "done" });
    expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v2 v2 v2", red: "0/10/3 v2 v2 v2" }));
  },
);

test("rotate --kubelet-version is not done while an ASG that had no match has gained one", async () => {
  const latest = { launchTemplate: { version: "$Latest" } };
  const world = await rolloutFixture([group("blue", latest), group("red", { desired: 0 })]);
  runOldKubelet(world, (_, version) => version === "1");
  const operator = new Operator(world, rotate({ kubeletVersion: "1.33" }));
  await pass(world, MINUTE / 2);
  world.cloud.setDesired("red", 1);
  const ending = await operator.ended();
  expect(ending).toMatchObject({
    result: "halted",
    reason: expect.stringContaining(world.cloud.instancesOf("red")[0].id),
  });
});

test("with --older-than, --kubelet-version only narrows the selection", async () => {
  const world = await rolloutFixture();
  await pass(world, 20 * MINUTE);
  expect(await run(world, rotate({ kubeletVersion: "1.34", olderThan: "15m" }))).toMatchObject({ result: "done" });
});

async function labelled() {
  const world = await rolloutFixture();
  for (const { uid, labels } of world.api.nodes.all())
    world.api.nodes.update(uid, { labels: { ...labels, role: "frontend", image: "build-12" } });
  return world;
}

test.for([
  ["rloe=frontend", "blocked", "role"],
  ["role=fronted", "blocked", "role=frontend"],
  ["image=build-11", "done", "build-12"],
  ["replace-me", "done", "replace-me"],
])("rotate --selector %s is %s, and says what the nodes have", async ([selector, result, hint]) => {
  const ending = await run(await labelled(), rotate({ selector }));
  expect(ending).toMatchObject({ result, nodes: [], findings: [{ code: "unknown-label" }] });
  expect(JSON.stringify(ending.findings)).toContain(hint);
});

test("a mistyped exclusion does not select every node, unless it is allowed", async () => {
  const world = await labelled();
  const typed = { selector: "rloe!=frontend", dryRun: "true" };
  expect(await run(world, rotate(typed))).toMatchObject({ result: "blocked" });
  expect(await run(world, rotate({ ...typed, allow: "unknown-label" }))).toMatchObject({ result: "planned" });
});

async function threeGroups() {
  const world = await rolloutFixture(["system", "general", "gpu"].map((name) => group(name, { desired: 2 })));
  const ended: string[] = [];
  world.cloud.on("poweredOff", ({ groupName = "" }) => ended.push(groupName));
  return { world, ended };
}

test("rotate takes the ASGs in the order given", async () => {
  const { world, ended } = await threeGroups();
  await run(world, rotate({ group: "system,general,gpu" }));
  expect(ended).toEqual(["system", "system", "general", "general", "gpu", "gpu"]);
});

test("a rerun in another order is the same rotation, and first finishes the ASG that has a spare", async () => {
  const { world, ended } = await threeGroups();
  const first = new Operator(world, rotate({ group: "system,general,gpu" }));
  await pass(world, HOUR, () => ended.length > 0);
  first.kill();
  await run(world, rotate({ group: "gpu,general,system" }));
  expect(ended).toEqual(["system", "system", "gpu", "gpu", "general", "general"]);
});

test("rotate --parallel replaces a node of each ASG at once", async () => {
  const { world, ended } = await threeGroups();
  const operator = new Operator(world, rotate({ group: "system,general,gpu", parallel: "true" }));
  await pass(world, HOUR, () => ended.length > 0);
  expect(world.instances().filter(({ id }) => !world.firstIds.includes(id)).length).toBeGreaterThanOrEqual(3);
  expect(await operator.ended()).toMatchObject({ result: "done" });
  const replaced = "0/10/2 v1 v1";
  expect(await outcomeOf(world)).toEqual(clean({ system: replaced, general: replaced, gpu: replaced }));
});

test("rotate replaces the nodes that it is given by name or instance id, and resumes once one has gone", async () => {
  const world = await rolloutFixture();
  const [a, b, c] = world.firstIds;
  const command = rotate({}, [`node/${world.api.nodeOf(a)?.name}`, c]);
  const first = new Operator(world, command);
  await pass(world, HOUR, () => world.api.nodeOf(a) === undefined);
  first.kill();

  expect(await run(world, command)).toMatchObject({ result: "done" });

  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old v1 v1" }));
  expect(world.kubelets.isAlive(b)).toBe(true);
  expect(await run(world, aborting(command))).toMatchObject({ result: "done" });
});

test("a name that is not a node of the ASGs is refused with its cause, and nothing is changed", async () => {
  const world = await rolloutFixture([group("blue"), group("red", { desired: 1 })]);
  const reasonOf = async (...names: string[]) => (await run(world, rotate({ group: "blue" }, names))).reason;
  expect(await reasonOf("node-1", "ndoe-2")).toMatch(/no node "ndoe-2"; did you mean .*node-2/);
  expect(await reasonOf("node-4")).toContain("node-4 is not in blue");
  expect(await reasonOf("blue")).toContain("--group blue");
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 old old old", red: "0/10/1 old" }));
});

const MANAGED = { tags: { ...OUR_TAGS, "eks:nodegroup-name": "apps", "eks:cluster-name": "prod" }, hooks: [] };
const EKS_WAY = { fix: expect.stringContaining("update-nodegroup-version --cluster-name prod --nodegroup-name apps") };

test("an EKS managed node group is left out of a rotation, which says how EKS replaces its nodes", async () => {
  const world = await rolloutFixture([group("blue"), group("eks-apps", { ...MANAGED, desired: 1 })]);
  await pass(world, 20 * MINUTE);

  const named = await run(world, rotate({ group: "eks-apps" }));
  const selected = await run(world, rotate({ olderThan: "15m" }));

  expect(named).toMatchObject({ result: "blocked", findings: [{ code: "missing-hook", ...EKS_WAY }] });
  expect(selected).toMatchObject({ result: "done", findings: [{ code: "managed-node-group", ...EKS_WAY }] });
  expect(await outcomeOf(world)).toEqual(clean({ blue: "0/10/3 v1 v1 v1", "eks-apps": "0/10/1 old" }));
});

test("enroll accepts a managed node group with a warning, and rotations then take it", async () => {
  const world = await rolloutFixture([group("eks-apps", MANAGED)]);
  const { result, findings } = await run(world, enroll(["eks-apps"]));
  expect([result, findings.map(({ code }) => code)]).toEqual(["done", expect.arrayContaining(["managed-node-group"])]);
  expect((await run(world, rotate({ olderThan: "1s", dryRun: "true" }))).nodes).toHaveLength(3);
});
