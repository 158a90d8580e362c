import { expect, test, until } from "./support/fixture.ts";
import { evicted, untilWhole } from "./support/replacement.ts";

test("applications do not notice a refresh of 20 nodes", { timeout: 240_000 }, async ({ lab, annotate }) => {
  const old = await lab.group("blue", { desired: 20, nodes: { joinMs: 1000 } });
  const on = old.map(({ node }) => node);
  const pace = { startMs: 500, stopMs: 200 };
  // Under an even load the scheduler picks the new, empty nodes by itself, and a pod would move once with no help.
  const crowded = on.slice(0, 5);
  const webNodes = [...on, ...crowded, ...crowded, ...crowded, ...crowded];
  const dbNodes = [on[0], on[1], on[12]];
  await Promise.all(dbNodes.map((_, index) => lab.disks.create(`data-db-${index}`, { detachMs: 2500 })));
  await Promise.all([
    lab.apps.deployment("web", { on: webNodes, budget: { maxUnavailable: "10%" }, ...pace }),
    lab.apps.deployment("api", { on: on.slice(0, 3), ...pace }),
    lab.apps.deployment("solo", { on: [on[2]], ...pace }),
    lab.apps.statefulSet("db", { on: dbNodes, withDisks: true, ...pace }),
    lab.apps.job("report", { on: on[3], annotations: { "karpenter.sh/do-not-disrupt": "true" } }),
  ]);
  const balancer = await lab.balancer("ingress", { healthyAfterMs: 1000 });
  const leftBehind: string[] = [];
  lab.cloud.on("hookClosed", ({ instanceId: id }) => {
    const { node } = lab.machines.of({ id });
    leftBehind.push(...lab.disks.attachedTo(node), ...(balancer.stateOf({ id }) ? [`the target ${node}`] : []));
  });
  const controller = await lab.startController();

  const preferences = "MinHealthyPercentage=75,MaxHealthyPercentage=100,InstanceWarmup=4";
  await lab.aws(
    "autoscaling",
    "start-instance-refresh",
    "--auto-scaling-group-name",
    "blue",
    "--preferences",
    preferences,
  );
  // The Job outlasts every other node.
  await until(() => old.filter(lab.node).length === 1, { timeoutMs: 150_000 });
  await controller.untilLogged("Blocked", { blocker: "held-job" });
  lab.cluster.kubelet.finish(lab.cluster.podsOf("report")[0]);
  await lab.untilGone(...old);
  await untilWhole(lab);

  const apps = [...lab.observer.apps.values()];
  const pods = apps.reduce((sum, app) => sum + app.replicas, 0);
  const moves = apps.reduce((sum, app) => sum + app.moves.length, 0);
  await annotate(`${moves} moves of ${pods} pods`);
  expect(apps.filter((app) => app.lowestReady === 0).map(({ name }) => name)).toEqual([]);
  expect(moves / pods).toBeGreaterThanOrEqual(1);
  expect(moves / pods).toBeLessThanOrEqual(1.05);
  expect(lab.observer.emptyBalancers).toEqual([]);
  expect(leftBehind).toEqual([]);
  expect(lab.observer.cutOff).toEqual([]);
  expect(await evicted(lab)).not.toContainEqual(expect.stringMatching(/^report/));
  const job = () => lab.cluster.api.get("/apis/batch/v1/namespaces/default/jobs/report");
  await expect.poll(job).toMatchObject({ status: { succeeded: 1 } });
  await until(() => lab.cloud.group("blue").refreshes[0].Status === "Successful");
});
