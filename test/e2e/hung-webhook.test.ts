import { isFenced } from "../lab/observer/node-history.ts";
import { expect, test, until } from "./support/fixture.ts";

test("a Spot node is cordoned and drained while a webhook holds up every eviction from another node", async ({
  lab,
}) => {
  const [slow, spot] = await lab.group("blue", { spot: true });
  const names = Array.from({ length: 20 }, (_, n) => `held-${n}`);
  await Promise.all([
    ...names.map((name) => lab.apps.pod(name, { on: slow.node })),
    lab.apps.pod("web", { on: spot.node }),
  ]);
  lab.router.eventBridgeRoute = (body) => [body];
  const webhook = Promise.withResolvers<undefined>();
  let hung = 0;
  const controller = await lab.startController({
    intercept: ({ url = "" }) => (/held-\d+\/eviction/.test(url) && ++hung ? webhook.promise : undefined),
  });
  lab.cloud.scaleIn(slow.id);
  await until(() => hung >= 16);

  lab.cloud.interruptSpot(spot.id);
  await controller.untilLogged("Evicted", { pod: "default/web" });

  expect([isFenced(lab.node(spot)), hung, controller.logged("CallFailed")]).toEqual([true, 16, []]);
  webhook.resolve(undefined);
  await lab.untilGone(slow);
});
