import { onTestFinished } from "vitest";
import { Controller } from "../lab/controller.ts";
import { CLUSTER_TAG, CONTROLLER_KEY_ID, type Lab } from "../lab/lab.ts";
import { isFenced } from "../lab/observer/node-history.ts";
import { freePort } from "../lab/support/ports.ts";
import { NTH_CHART_ENVIRONMENT } from "../unit/nth-chart.ts";
import { examine } from "./support/checkup.ts";
import { expect, test, until } from "./support/fixture.ts";
import { CONTINUED, endingsOf } from "./support/hooks.ts";

const MANAGED = "aws-node-termination-handler/managed";
const HOOKS = [{ name: "nth-drain", timeoutSeconds: 300, defaultResult: "CONTINUE" as const }];

async function startAsNth(lab: Lab, flags: string[] = []) {
  const environment = {
    ...lab.operatorEnv(),
    ...NTH_CHART_ENVIRONMENT,
    AWS_ACCESS_KEY_ID: CONTROLLER_KEY_ID,
    KUBECONFIG: lab.plane.writeKubeconfig("nth", lab.cluster.controllerToken),
    LASTCALL_QUEUE_URL: undefined,
    QUEUE_URL: lab.queue.url,
    JSON_LOGGING: "true",
  };
  const controller = new Controller(flags, environment, await freePort());
  lab.controllers.push(controller);
  onTestFinished(async () => void (await controller.kill()));
  await controller.untilReady();
  return controller;
}

test("NTH's set-up works once its hook is named, and another cluster's group is left alone", async ({ lab }) => {
  const [a, b] = await lab.group("blue", { desired: 2, tags: { [MANAGED]: "" }, hooks: HOOKS });
  const [c] = await lab.group("green", { desired: 1, hooks: HOOKS });
  lab.cloud.instance(c.id).tags[MANAGED] = "";
  const neighbour = { desired: 1, hooks: HOOKS, nodes: { joinMs: "never" } } as const;
  const [x] = await lab.group("x", { ...neighbour, tags: { [MANAGED]: "", "kubernetes.io/cluster/c2": "owned" } });
  const [y] = await lab.group("y", { ...neighbour, tags: { [MANAGED]: "", "alpha.eksctl.io/cluster-name": "c3" } });
  await lab.apps.deployment("web", { on: [a.node, c.node] });
  lab.router.eventBridgeRoute = (body) => [body];
  lab.ownership.hookNames = ["nth-drain"];

  const first = await startAsNth(lab);
  const setting = "--hook-name 'lastcall-drain,lastcall-ready,*-NTHLifecycleHook,nth-drain'";
  for (const group of ["blue", "green"]) {
    const alarm = await first.untilLogged("UnprotectedGroup", { group, level: "error" });
    expect(alarm.msg).toContain(setting);
  }
  expect(await first.metric("lastcall_unclaimed_hooks")).toBe(2);
  await first.untilLogged("Leading");
  const { exitCode, found } = await examine(lab);
  expect([exitCode, found["unclaimed-hook"].fix]).toEqual([3, `run the controller with ${setting}`]);
  await first.stop();

  const second = await startAsNth(lab, setting.replaceAll("'", "").split(" "));
  lab.ownership.tag = MANAGED;
  for (const { id } of [x, y, a]) lab.cloud.scaleIn(id);
  await lab.untilGone(a);
  lab.ownership.tag = CLUSTER_TAG;
  lab.cloud.scaleIn(c.id);
  await lab.untilGone(c);
  expect([...endingsOf(lab, a), ...endingsOf(lab, c)]).toMatchObject([CONTINUED, CONTINUED]);
  expect(lab.observer.cutOff).toEqual([]);

  lab.cloud.recommendRebalance(b.id);
  await second.untilLogged("NoticeReceived", { instanceId: b.id, cause: "rebalance" });
  expect([lab.isWaiting(x), lab.isWaiting(y)]).toEqual([true, true]);
  expect(JSON.stringify(lab.awsCalls("RecordLifecycleActionHeartbeat"))).not.toMatch(new RegExp(`${x.id}|${y.id}`));
  await second.stop();
});

test("NTH's tag on an instance alone claims its Spot notice, and doctor names its untagged group", async ({ lab }) => {
  const [a] = await lab.group("blue", { desired: 2, tags: {}, hooks: HOOKS });
  lab.cloud.instance(a.id).tags[MANAGED] = "";
  lab.router.eventBridgeRoute = (body) => [body];
  const controller = await startAsNth(lab);

  lab.cloud.interruptSpot(a.id);
  await until(() => isFenced(lab.node(a)));

  await controller.untilLogged("NoGroups");
  expect((await examine(lab)).found["not-enrolled"].fix).toBe("lastcall enroll blue");
  await controller.stop();
});

test("kOps's hooks, one name for each ASG and no target, are answered under NTH's settings alone", async ({ lab }) => {
  const kops = (name: string) => {
    const hooks = [{ ...HOOKS[0], name: `${name}-NTHLifecycleHook` }];
    lab.ownership.hookNames.push(hooks[0].name);
    return lab.group(name, { desired: 2, tags: { [MANAGED]: "", [CLUSTER_TAG]: "owned" }, hooks });
  };
  const [[a], [b]] = [await kops("nodes-a"), await kops("nodes-b")];
  await lab.apps.deployment("web", { on: [a.node, b.node] });
  lab.router.eventBridgeRoute = (body) => [body];
  const controller = await startAsNth(lab);

  for (const { id } of [a, b]) lab.cloud.scaleIn(id);
  await lab.untilGone(a, b);

  expect([a, b].flatMap((machine) => endingsOf(lab, machine))).toMatchObject([CONTINUED, CONTINUED]);
  expect([lab.observer.cutOff, controller.logged("UnprotectedGroup")]).toEqual([[], []]);
});
