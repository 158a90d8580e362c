import type { IncomingMessage } from "node:http";
import type { ControllerOptions, Lab } from "../lab/lab.ts";
import { blueWithWeb, evictions, expect, test, UNTIL_TOLD, untilStopping } from "./support/fixture.ts";
import { CONTINUED, untilQueueIsEmpty } from "./support/hooks.ts";

/** A restarted container keeps its pod's name, and so takes its own Lease back at once. */
const SAME_POD = ["--pod-name", "lastcall-0"];

/** The settle time lets the new process learn from AWS when the hook opened, before it releases a node that is empty. */
async function killAndRestart(lab: Lab) {
  await lab.controllers[0].kill();
  return lab.startController({ flags: SAME_POD, settleMs: 1500 });
}

/** The drain's clock, which its deadline is counted on, must have run from the hook's opening. */
async function expectFinishedOnOriginalClock(lab: Lab, openedAtMs: number) {
  const { elapsedMs } = await lab.controllers[1].untilLogged("Released");
  expect(lab.observer.closedHooks).toMatchObject([CONTINUED]);
  expect(elapsedMs).toBeGreaterThan(lab.observer.closedHooks[0].atMs - openedAtMs - 100);
  expect(lab.observer.cutOff).toEqual([]);
}

const isFinalCheck = ({ url }: IncomingMessage) => url.includes("/pods?") && !/resourceVersion|watch/.test(url);

test("after kill -9 just before the final check, the next process finishes", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  const reached = Promise.withResolvers<void>();
  const intercept: ControllerOptions["intercept"] = (request) =>
    isFinalCheck(request) ? new Promise(() => reached.resolve()) : undefined;
  await lab.startController({ flags: SAME_POD, intercept });
  lab.cloud.scaleIn(a.id);
  const openedAtMs = Date.now();

  await Promise.all([reached.promise, untilQueueIsEmpty(lab)]);
  await killAndRestart(lab);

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
