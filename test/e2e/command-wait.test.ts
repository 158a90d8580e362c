import { operatorWrites } from "./support/commands.ts";
import { blueWithWeb, expect, test } from "./support/fixture.ts";

const QUICK = ["--poll-interval", "100ms", "--quiet-period", "1s"];

test("wait exits with 4 on a hold, 130 on Ctrl-C and 0 once the node has left, and writes nothing", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { maxUnavailable: 0 } });
  await lab.startController({ flags: ["--room-timeout", "5s"] });
  const wait = (...args: string[]) => lab.lastcall(["wait", ...args, ...QUICK]);
  lab.cloud.scaleIn(a.id);

  const [held, interrupted] = [wait("blue"), wait("blue", "-o", "json")];
  await interrupted.until(() => interrupted.stderr.includes("draining"));
  const stopped = await interrupted.stop("SIGINT");
  expect([stopped.code, JSON.parse(stopped.stdout).result]).toEqual([130, "interrupted"]);
  const { code, stdout } = await held.exited;
  expect(stdout).toMatch(new RegExp(`^Halted: ${a.node}: Deployment default/web.*ways out.*lastcall release`, "ms"));
  expect(code).toBe(4);

  const arn = "arn:aws:autoscaling:us-east-1:1:autoScalingGroup:0:autoScalingGroupName/blue";
  const last = wait(`${arn}, BLUE`, "-o", "json");
  await lab.kubectl("delete", "pdb", "web");
  const done = await last.exited;
  expect({ code: done.code, ...JSON.parse(done.stdout) }).toMatchObject({
    ...{ code: 0, result: "done", groups: [{ name: "blue" }], nodes: [{ node: a.node }] },
    apps: [{ name: "Deployment default/web", available: 2, replicas: 2 }],
  });
  expect(operatorWrites(lab)).toEqual([]);

  lab.cloud.faults.deny("DescribeInstanceRefreshes");
  const denied = await wait("blue").exited;
  expect(denied).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("allow autoscaling:DescribeInstanceRefreshes"),
  });
});
