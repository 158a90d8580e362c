/** A command exits 0 only once its goal holds, ends when it is told to, and says what became of each node. */
import { expect, test } from "vitest";
import { HOUR, MINUTE } from "../world/clock.ts";
import { group, leftoversIn, type RolloutFixture, rolloutFixture, uninstall } from "./fixture.ts";
import { aborting, type Command, cutover, Operator, pass, refresh, rotate, run } from "./operator.ts";

const ROTATE = rotate({ group: "blue" });
const REFRESH = refresh(["blue"], { version: "2" });
const BLUE_AND_GREEN = [group("blue"), group("green", { desired: 0 })];
const plus = (command: Command, typed: Command["typed"]) => ({ ...command, typed: { ...command.typed, ...typed } });
const outcomes = (nodes: { outcome: string }[]) => nodes.map(({ outcome }) => outcome);
const statesIn = ({ cloud }: RolloutFixture, name: string) => cloud.instancesOf(name).map(({ state }) => state);

async function killedWhen(world: RolloutFixture, command: Command, condition: () => boolean) {
  const operator = new Operator(world, command);
  expect(await pass(world, HOUR, condition)).toBe(true);
  operator.kill();
}

test.for([
  ["rotate", ROTATE],
  ["refresh", REFRESH],
  ["cutover", cutover({ size: "3" })],
] as const)("%s says that each old node was terminated, and which nodes were added", async ([, command]) => {
  const world = await rolloutFixture(BLUE_AND_GREEN);
  const { nodes, addedNodes } = await run(world, command);
  expect(nodes).toMatchObject(world.firstIds.map((instanceId) => ({ instanceId, outcome: "terminated" })));
  expect(addedNodes).toMatchObject(world.instances().map(({ id }) => ({ instanceId: id, outcome: "in-service" })));
});

test.for([
  ["rotate", ROTATE, "outdated"],
  ["cutover", cutover(), "outdated"],
  ["refresh", REFRESH, "terminating"],
] as const)("--timeout halts a %s behind a PDB that never gives, and names the PDB", async ([, command, outcome]) => {
  const apps = [{ name: "web", replicas: 6, budgets: [0] }];
  const world = await rolloutFixture(BLUE_AND_GREEN, { apps });
  const startedAtMs = world.clock.now();

  const ending = await run(world, plus(command, { force: "true", timeout: "20m", pollInterval: "3m" }));

  expect(ending).toMatchObject({ result: "halted", reason: expect.stringMatching(/--timeout of 20m.*PDB/) });
  expect(Math.floor((world.clock.now() - startedAtMs) / MINUTE)).toBe(20);
  expect(ending.nodes[0]).toMatchObject({ outcome, waitingFor: expect.stringContaining("PDB") });
  expect(world.cutOff).toEqual([]);
});

test("a rotation that halts midway says which nodes went, and the same command finishes it", async () => {
  const world = await rolloutFixture();
  world.cloud.on("poweredOff", () => (restore ??= world.cloud.failLaunches("blue")));
  let restore: (() => void) | undefined;

  const { result, nodes } = await run(world, ROTATE);

  expect([result, ...outcomes(nodes)]).toEqual(["halted", "terminated", "terminated", "outdated"]);
  restore?.();
  expect(outcomes((await run(world, ROTATE)).nodes)).toEqual(["terminated"]);
});

test("cutover --abort is done only once green's nodes are gone, also when it is run again", async () => {
  const world = await rolloutFixture(BLUE_AND_GREEN, { apps: [{ name: "web", replicas: 4, stopMs: 20_000 }] });
  const command = cutover({ soak: "1h", size: "2" });
  await killedWhen(world, command, () =>
    world.cloud.group("blue").tags.get("lastcall/rollout")?.value.includes("soak"),
  );
  await killedWhen(world, aborting(command), () => statesIn(world, "green").includes("Terminating:Wait"));

  const { result, nodes } = await run(world, aborting(command));

  expect([result, statesIn(world, "green"), leftoversIn(world)]).toEqual(["done", [], []]);
  expect(nodes).toMatchObject(Array(2).fill({ group: "green", outcome: "terminated" }));
});

test("cutover --abort halts if AWS does not shrink green", async () => {
  const world = await rolloutFixture(BLUE_AND_GREEN);
  await killedWhen(world, cutover({ soak: "1h" }), () => world.api.nodes.all().some(({ cordoned }) => cordoned));
  world.cloud.apply("autoscaling", "SuspendProcesses", {
    AutoScalingGroupName: "green",
    ScalingProcesses: ["Terminate"],
  });
  const ending = await run(world, aborting(cutover()));
  expect(ending).toMatchObject({ result: "halted", reason: expect.stringContaining("green has yet to terminate") });
});

test("rotate --abort is done only once the spare is gone, and says that the old nodes are back", async () => {
  const world = await rolloutFixture();
  await killedWhen(world, ROTATE, () => world.api.nodes.all().some(({ cordoned }) => cordoned));

  const { result, nodes } = await run(world, aborting(ROTATE));

  expect([result, statesIn(world, "blue"), leftoversIn(world)]).toEqual(["done", Array(3).fill("InService"), []]);
  expect(outcomes(nodes)).toEqual(["in-service", "in-service", "in-service", "terminated"]);
});

test.for(["running", "uninstalled"])("refresh --cancel leaves no mark, with the controller %s", async (controller) => {
  const world = await rolloutFixture();
  await run(world, plus(REFRESH, { noWait: "true", canaryWait: "1h" }));
  await pass(world, 10 * MINUTE);
  expect(leftoversIn(world)).not.toEqual([]);
  if (controller === "uninstalled") await uninstall(world);

  expect(await run(world, refresh(["blue"], { cancel: "true" }))).toMatchObject({ result: "done" });

  expect(leftoversIn(world)).toEqual([]);
});

test("--abort removes the marks of a rotation whose tag someone else has deleted", async () => {
  const world = await rolloutFixture();
  await killedWhen(world, ROTATE, () => world.instances().length === 4);
  world.cloud.group("blue").tags.delete("lastcall/rollout");

  expect(await run(world, rotate({ abort: "true" }))).toMatchObject({ result: "done" });

  expect(leftoversIn(world)).toEqual([]);
});
