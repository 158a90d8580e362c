import type { IncomingMessage } from "node:http";
import type { ControllerOptions, Lab } from "../lab/lab.ts";
import { blueWithWeb, evictions, expect, sleep, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { CONTINUED, replace, untilLaunched, untilQueueIsEmpty } from "./support/hooks.ts";

/** A restarted container keeps its pod's name, and so takes its own Lease back at once. */
const SAME_POD = ["--pod-name", "lastcall-0"];

/** The settle time lets the new process learn from AWS when the hook opened, before it releases a node that is empty. */
async function killAndRestart(lab: Lab, whileDown = () => {}) {
  await lab.controllers[0].kill();
  whileDown();
  return lab.startController({ flags: SAME_POD, settleMs: 1500 });
}

/** The drain's clock, which its deadline is counted on, must have run from the hook's opening. */
async function expectFinishedOnOriginalClock(lab: Lab, openedAtMs: number) {
  const { elapsedMs } = await lab.controllers[1].untilLogged("Released");
  expect(lab.observer.closedHooks).toMatchObject([CONTINUED]);
  expect(elapsedMs).toBeGreaterThan(lab.observer.closedHooks[0].atMs - openedAtMs - 100);
  expect(lab.observer.cutOff).toEqual([]);
}

const REQUESTS: Record<string, (request: IncomingMessage) => boolean> = {
  "the fence": ({ method, url }) => method === "PATCH" && url.includes("/nodes/"),
  "the first eviction": ({ url }) => url.includes("/eviction"),
  "the final check": ({ url }) => url.includes("/pods?") && !/resourceVersion|watch/.test(url),
};

test.for(Object.keys(REQUESTS))("after kill -9 just before %s, the next process finishes", async (step, { lab }) => {
  const { a } = await blueWithWeb(lab);
  const reached = Promise.withResolvers<void>();
  const intercept: ControllerOptions["intercept"] = (request) =>
    REQUESTS[step](request) ? new Promise(() => reached.resolve()) : undefined;
  await lab.startController({ flags: SAME_POD, intercept });
  lab.cloud.scaleIn(a.id);
  const openedAtMs = Date.now();

  await Promise.all([reached.promise, untilQueueIsEmpty(lab)]);
  await killAndRestart(lab);

  await expectFinishedOnOriginalClock(lab, openedAtMs);
});

test("after kill -9 in the wait for room, the next process goes on waiting", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  lab.machines.configure("blue", { readyMs: "never" });
  const first = await lab.startController({ flags: SAME_POD });
  replace(lab, a);
  const openedAtMs = Date.now();
  await first.untilLogged("Waiting", { blocker: "room" });

  const second = await killAndRestart(lab);
  await second.untilLogged("Waiting", { blocker: "room" });
  expect(await evictions(lab)).toEqual([]);

  await lab.cluster.markReady((await untilLaunched(lab, "blue", 3)).node);
  await expectFinishedOnOriginalClock(lab, openedAtMs);
});

test("after kill -9 while a pod stops, the next process waits for it and does not evict it again", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  await lab.startController({ flags: SAME_POD });
  lab.cloud.scaleIn(a.id);
  const openedAtMs = Date.now();
  const pod = await untilStopping(lab, "web-0");

  const second = await killAndRestart(lab);
  await second.untilLogged("Waiting", { blocker: "stopping" });
  lab.cluster.kubelet.finish(pod);

  await expectFinishedOnOriginalClock(lab, openedAtMs);
  expect(await evictions(lab)).toHaveLength(1);
});

test("after kill -9 during a completion that never arrived, the next process sends it again", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  const mend = lab.cloud.faults.hang("CompleteLifecycleAction");
  await lab.startController({ flags: SAME_POD });
  lab.cloud.scaleIn(a.id);
  const openedAtMs = Date.now();
  await until(() => lab.awsCalls("CompleteLifecycleAction").length);

  await killAndRestart(lab, mend);

  await expectFinishedOnOriginalClock(lab, openedAtMs);
});

test("after kill -9 between the completion and the message's deletion, only the message goes", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  await lab.queue.configure({ VisibilityTimeout: "1" });
  await lab.startController({ flags: SAME_POD, hangsSqs: (action) => action.startsWith("DeleteMessage") });
  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);
  expect(await lab.queue.depth()).toBeGreaterThan(0);

  const second = await killAndRestart(lab);
  await untilQueueIsEmpty(lab);

  expect(lab.awsCalls("CompleteLifecycleAction")).toHaveLength(1);
  expect(second.logs.filter(({ level }) => level !== "info")).toEqual([]);
});

test("a restart does not move the deadline", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { maxUnavailable: 0 } });
  const flags = [...SAME_POD, "--drain-deadline", "1h"];
  const first = await lab.startController({ flags });
  lab.cloud.scaleIn(a.id);
  const deadlineAtMs = Date.now() + 3_600_000;
  await first.untilLogged("Blocked", { blocker: "budget" });
  await first.kill();
  await sleep(2000);

  const second = await lab.startController({ flags });
  await second.untilLogged("Blocked", { blocker: "budget" });

  const askedAtMs = Date.now();
  const leftMs = 1000 * (await second.metric("lastcall_time_to_deadline_seconds"));
  expect(askedAtMs + leftMs).toBeLessThan(deadlineAtMs + 100);
  expect(Date.now() + leftMs).toBeGreaterThan(deadlineAtMs - 1500);
});

test.for([
  ["before its target is deregistered", true],
  ["while its connections drain", false],
] as const)("after kill -9 %s, the node still outlives its connections", async ([, isEarly], { lab }) => {
  const { a } = await blueWithWeb(lab);
  const balancer = await lab.balancer("ingress", { deregistrationDelaySeconds: 6 });
  const statesAtRelease: unknown[] = [];
  lab.cloud.on("hookClosed", () => statesAtRelease.push(balancer.stateOf(a)));
  const mend = isEarly ? lab.cloud.faults.hang("DeregisterTargets") : undefined;
  const first = await lab.startController({ flags: SAME_POD });
  lab.cloud.scaleIn(a.id);
  const openedAtMs = Date.now();
  await (isEarly
    ? until(() => lab.awsCalls("DeregisterTargets").length)
    : first.untilLogged("Waiting", { blocker: "balancer" }));

  await killAndRestart(lab, mend);

  await expectFinishedOnOriginalClock(lab, openedAtMs);
  expect(statesAtRelease).toEqual([undefined]);
});
