import { GUARDED } from "../lab/azure/aks-lab.ts";
import { OPERATOR_KEY_ID } from "../lab/lab.ts";
import { expect, test } from "./support/fixture.ts";

const QUICKLY = ["--yes", "--interval", "100ms", "--poll-interval", "100ms"];

const writes = (lab) =>
  lab.cloud.calls.filter(
    ({ accessKeyId, action }) => accessKeyId === OPERATOR_KEY_ID && !action.startsWith("Describe"),
  );
const isReady = (node) => node?.status.conditions.some(({ type, status }) => type === "Ready" && status === "True");
const readyIn = (lab, group) => lab.machinesOf(group).filter((machine) => isReady(lab.node(machine))).length;

/** Every fifth machine never registers, never becomes Ready or dies at once, by turns. Returns their ids. */
function failOneInFive(lab) {
  const failed = [];
  let serial = 0;
  lab.cloud.prependListener("poweredOn", ({ id, groupName }) => {
    const way = ++serial % 5 === 0 ? failed.push(id) % 3 : undefined;
    lab.machines.configure(groupName, { joinMs: way < 2 ? "never" : 0, readyMs: way === 2 ? "never" : 0 });
    if (way === 0) setImmediate(() => lab.cloud.terminateInstance(id));
  });
  return failed;
}

test("groups reach their size with one machine in five failing, through a kill and a rerun", async ({ lab }) => {
  await lab.group("a", { desired: 1, max: 2, hooks: [] });
  await lab.group("b", { desired: 0, max: 20, hooks: [] });
  const failed = failOneInFive(lab);
  const args = ["grow", "a=10", "b=10", "--step", "4", "--raise-max", "--join-timeout", "3s", "-o", "json", ...QUICKLY];

  const first = lab.lastcall(args);
  await first.until(() => lab.cloud.group("b").desired > 0);
  await first.kill();
  const { code, stdout, stderr } = await lab.lastcall(args).exited;

  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ result: "done", progress: [{ ready: 10 }, { ready: 10 }] });
  await expect.poll(() => [readyIn(lab, "a"), readyIn(lab, "b")]).toEqual([10, 10]);
  expect(lab.cloud.groups().map(({ desired, max }) => [desired, max])).toEqual([
    [10, 10],
    [10, 20],
  ]);
  expect(failed.length).toBeGreaterThanOrEqual(4);
  expect(failed.map((id) => lab.cloud.instance(id).ec2State)).toEqual(failed.map(() => "terminated"));
  const sizes = writes(lab).flatMap(({ input }) => (input.AutoScalingGroupName === "a" ? input.DesiredCapacity : []));
  expect(sizes).toEqual([5, 9, 10]);
});

test("a dry run, a missing consent, a maximum in the way and bad input all change nothing", async ({ lab }) => {
  await lab.group("a", { desired: 1, max: 5 });
  const arn = "arn:aws:autoscaling:us-east-1:123456789012:autoScalingGroup:1:autoScalingGroupName/a";
  // As in the controller's image: growing on AWS must not need the Azure packages.
  const run = (...args) => lab.lastcall(["grow", ...args], { ...GUARDED, LAB_WITHOUT_AZURE: "1" }).exited;

  const [dry, unasked, capped, twice, stray] = await Promise.all([
    run(`${arn}=5`, "--step", "3", "--dry-run", "-o", "json"),
    run("a=5"),
    run("a=6", "--yes", "--force"),
    run("a=3", `${arn}=4`, "--yes"),
    run("a=3", "--vm-size", "large", "--yes"),
  ]);

  expect(JSON.parse(dry.stdout)).toMatchObject({
    result: "planned",
    pools: [{ name: "a", size: 1, target: 5, steps: 2 }],
  });
  expect(unasked).toMatchObject({ code: 2, stderr: expect.stringContaining("add --yes") });
  expect(capped).toMatchObject({ code: 3, stdout: expect.stringContaining("add --raise-max") });
  expect(twice).toMatchObject({ code: 2, stderr: expect.stringContaining("two sizes") });
  expect(stray).toMatchObject({ code: 2, stderr: expect.stringContaining("--vm-size is for AKS") });
  expect(writes(lab)).toEqual([]);
});

test("it halts with the reason that AWS gives for launching nothing", async ({ lab }) => {
  await lab.group("a", { desired: 1, max: 50, hooks: [] });
  lab.cloud.failLaunches("a", "You have requested more vCPU capacity than your limit allows.");

  const { code, stdout } = await lab.lastcall(["grow", "a=50", "--step", "5", "--join-timeout", "1s", ...QUICKLY])
    .exited;

  expect(code).toBe(4);
  expect(stdout).toMatch(/Halted: a: .*more vCPU capacity/);
  expect(lab.cloud.group("a").desired).toBeLessThanOrEqual(16);
});

test("--watch replaces a node that dies later, unless it runs a workload", async ({ lab }) => {
  const [busy, idle] = await lab.group("a", { hooks: [] });
  await lab.apps.pod("db", { on: busy.node });
  const watch = lab.lastcall(["grow", "a=3", "--watch", "--join-timeout", "2s", ...QUICKLY]);
  await watch.until(() => watch.stdout.includes("watching"));

  await lab.cluster.kubelet.kill(busy.node);
  await lab.cluster.kubelet.kill(idle.node);
  await lab.untilGone(idle);
  await watch.until(() => watch.stdout.includes(`${busy.id} failed but may run workloads`));

  expect(lab.cloud.instance(busy.id).state).toBe("InService");
  expect((await watch.stop("SIGINT")).code).toBe(0);
});
