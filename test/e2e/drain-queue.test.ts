import type { Lab } from "../lab/lab.ts";
import { expect, test } from "./support/fixture.ts";
import { evicted, untilUnschedulable } from "./support/replacement.ts";

/** Three nodes, none with room for another's pod. No pod can have a copy, so each is displaced. */
async function fullBlue(lab: Lab) {
  const blue = await lab.group("blue");
  const options = { cpu: "3", strategy: "Recreate" } as const;
  await Promise.all(blue.map(({ node }, index) => lab.apps.deployment("abc"[index], { on: [node], ...options })));
  return blue;
}

test("a scale-in waits for no replacement, but the next one waits while the displaced pod has nowhere to run", async ({
  lab,
}) => {
  const [a, b] = await fullBlue(lab);
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);
  const { metadata } = await untilUnschedulable(lab, "a");
  lab.cloud.scaleIn(b.id);
  await controller.untilLogged("Blocked", { blocker: "pending-pods", node: b.node, pod: `default/${metadata.name}` });
  expect(await evicted(lab)).toEqual(["a-0"]);

  await lab.group("green", { desired: 2 });
  await lab.untilGone(b);
  expect(controller.logged("Waiting", { blocker: "room" })).toEqual([]);
});
