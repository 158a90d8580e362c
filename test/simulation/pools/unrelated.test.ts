import { expect, test } from "vitest";
import { app, group, policyFixture, UNTIL_TOLD } from "../policy/fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { POOL_LABEL } from "../world/pools.ts";

const inPool = (name: string) => ({ nodeSelector: { [POOL_LABEL]: name } });

/** A pod of pool `blue` has been evicted, and the scheduler refuses its successor for a reason that lastcall cannot see. */
async function withPendingPod(ofGreen: object) {
  const s = await policyFixture({
    groups: [group("blue"), group("green", { desired: 4 })],
    pools: {},
    flags: { trialPeriod: "0s" },
    apps: [
      app("stuck", [0], { ...inPool("blue"), kind: "StatefulSet", fits: () => false }),
      app("neighbour", [1], inPool("blue")),
      ...[3, 4].map((on) => app(`other${on}`, [on], { ...ofGreen, ...UNTIL_TOLD })),
    ],
  });
  s.cloud.interruptSpot(s.ids[0]);
  await s.until(() => s.podNamed("stuck-0")?.unschedulable);
  return s;
}

test.for([
  ["are tied to their own pool", inPool("green")],
  ["may run anywhere", {}],
])("a Pending pod holds the nodes of its pool, and not those whose pods %s", async ([, ofGreen]) => {
  const s = await withPendingPod(ofGreen);

  for (const index of [1, 3, 4]) s.cloud.scaleIn(s.ids[index]);
  await s.pass(MINUTE);

  expect(s.evicted().toSorted()).toEqual(["other3-1", "other4-1", "stuck-0"]);
  expect(s.logged("Blocked", { blocker: "pending-pods" })).toMatchObject([{ instanceId: s.ids[1] }]);
});

test("past the cap, a drain in another pool does not take the one place of those that want the room", async () => {
  const s = await withPendingPod(inPool("green"));

  s.cloud.scaleIn(s.ids[3]);
  await s.pass(10 * SECOND);
  s.cloud.scaleIn(s.ids[1]);
  await s.pass(11 * MINUTE);

  expect(s.evicted()).toContain("neighbour-1");
  expect(s.isWaiting(s.ids[3])).toBe(true);
});
