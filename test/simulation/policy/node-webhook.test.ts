import { expect, test } from "vitest";
import { between, continued } from "../fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { app, policyFixture } from "./fixture.ts";

async function withNodeWebhookDown(options = {}) {
  const fixture = await policyFixture({
    apps: [app("web", [0, 1], { fits: ({ name }) => name !== "node-1" })],
    ...options,
  });
  fixture.world.api.nodeWebhookDownUntilMs = Infinity;
  return fixture;
}

test("on Spot, a node that cannot be cordoned still has its pods evicted before the power goes", async () => {
  const { cloud, ids, pass, calls, cutOff, logged } = await withNodeWebhookDown();

  cloud.interruptSpot(ids[0]);
  await pass(3 * MINUTE);

  expect(cutOff).toEqual([]);
  expect(calls("evict pods")).toMatchObject([{ name: "web-1", at: between(10, 20) }]);
  expect(logged("Blocked", { blocker: "api-error" })[0].text).toContain("failed calling webhook");
  expect(logged("CordonFailed")).toHaveLength(1);
});

test("with time in hand, nothing is evicted from a node that cannot be cordoned", async () => {
  const { world, cloud, ids, pass, evicted, isWaiting, untilGone, logged } = await withNodeWebhookDown();

  cloud.scaleIn(ids[0]);
  await pass(20 * MINUTE);
  expect(evicted()).toEqual([]);
  expect(isWaiting(ids[0])).toBe(true);

  world.api.nodeWebhookDownUntilMs = 0;
  await untilGone(ids[0]);
  expect(logged("ReleaseException")).toEqual([]);
});

test("--drain-deadline holds for a node that cannot be cordoned, and the release says so", async () => {
  const { cloud, ids, pass, endings, cutOff, logged } = await withNodeWebhookDown({ flags: { drainDeadline: "5m" } });

  cloud.scaleIn(ids[0]);
  await pass(6 * MINUTE);

  expect(cutOff).toEqual([]);
  expect(endings(ids[0])).toEqual([continued(300, 305)]);
  expect(logged("ReleaseException")).toMatchObject([
    { exception: "deadline", text: expect.stringContaining("cordon") },
  ]);
});

test("a pod that keeps landing on the uncordoned node is evicted only a few times", async () => {
  const apps = [app("web", [0, 0], { fits: ({ name }) => name === "node-1" })];
  const { cloud, ids, pass, evicted } = await withNodeWebhookDown({ apps });

  cloud.interruptSpot(ids[0]);
  await pass(110 * SECOND);

  expect(evicted().length).toEqual(between(2, 8));
});
