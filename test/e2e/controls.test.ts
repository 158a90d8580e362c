import { setTimeout as sleep } from "node:timers/promises";
import type { Lab } from "../lab/lab.ts";
import { ask } from "./support/asking.ts";
import { blueWithWeb, evictions, expect, test, until } from "./support/fixture.ts";

const NO_AWS = {
  AWS_ENDPOINT_URL: "http://127.0.0.1:9",
  AWS_ACCESS_KEY_ID: "",
  AWS_SECRET_ACCESS_KEY: "",
  LASTCALL_CLUSTER_NAME: "",
  LASTCALL_QUEUE_URL: "",
};

/** With a kubeconfig and nothing else. */
const control = (lab: Lab, ...args: string[]) => lab.lastcall(args, NO_AWS).exited;
const json = async (lab: Lab, ...args: string[]) => JSON.parse((await control(lab, ...args, "-o", "json")).stdout);

test("a pause needs only a kubeconfig, outlives the controller, shows its reason, and ends with resume", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab);
  const first = await lab.startController();
  await first.untilLogged("Leading");

  expect(await json(lab, "pause", "--dry-run")).toMatchObject({ result: "planned" });
  expect(await control(lab, "pause")).toMatchObject({ code: 2, stderr: expect.stringContaining("--yes") });
  expect(await json(lab, "pause", "--yes", "--reason", "incident \u001b[31m4")).toMatchObject({
    result: "done",
    controllerRunning: true,
  });
  await first.stop();
  const second = await lab.startController();
  lab.cloud.scaleIn(a.id);
  await second.untilLogged("Waiting", { blocker: "paused" });

  const [status, why, refused] = await Promise.all([
    ask(lab, ["status"]),
    ask(lab, ["why"]),
    control(lab, "resume", a.node, "--yes"),
  ]);
  expect(status).toMatch(/^Paused: the whole cluster, since \S+: incident +\[31m4$/m);
  expect(why).toMatch(/^cluster: paused.*next +lastcall resume$/ms);
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining("the whole cluster is paused") });
  expect(await evictions(lab)).toEqual([]);
  expect(await json(lab, "resume", "--yes")).toMatchObject({ result: "done", pauses: [{ node: null }] });
  await lab.untilGone(a);
});

test("release ends a wait that why offers it for, and history tells of it with the controller down", async ({
  lab,
}) => {
  lab.observer.allow("forced-deletion", "broken-budget", "operator");
  const { a, b } = await blueWithWeb(lab, { budget: { maxUnavailable: 0 }, stopMs: 500 });
  const controller = await lab.startController();
  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Blocked", { blocker: "budget" });

  const [why, staying, unknown, plan] = await Promise.all([
    ask(lab, ["why"]),
    control(lab, "release", b.node, "--yes"),
    control(lab, "release", "blue-9", "--yes"),
    json(lab, "release", `node/${a.node.toUpperCase()}`, a.id, "--dry-run"),
  ]);
  expect(why).toMatch(/^ {2}or +lastcall release blue-1$/m);
  expect([staying.stderr, unknown.stderr]).toEqual([
    expect.stringContaining("is not leaving"),
    expect.stringContaining("did you mean"),
  ]);
  expect(plan).toMatchObject({ result: "planned", nodes: [{ node: a.node, pods: ["default/web-0"] }] });
  expect(await control(lab, "release", a.id, "--yes")).toMatchObject({ code: 0 });
  expect([lab.isWaiting(a), lab.observer.cutOff]).toEqual([false, []]);

  await controller.stop();
  await sleep(1000);
  const [all, recent, text] = await Promise.all([
    json(lab, "history"),
    json(lab, "history", "--since", "1s"),
    control(lab, "history"),
  ]);
  expect(all.departures).toMatchObject([
    {
      node: a.node,
      group: "blue",
      cause: "scale-in",
      podsMoved: 1,
      apps: [{ name: "default/web", lowestReady: 1, replicas: 2 }],
      exceptions: ["operator", "forced-deletion"],
    },
  ]);
  expect(recent.departures).toEqual([]);
  expect(text.stdout).toMatch(
    /blue-1 left blue \(scale-in\) after \w+; 1 pod moved\n {2}lowest Ready +default\/web 1\/2\n/,
  );
});

test("a node is replaced on request and for a failed condition, and status tells of ages and windows", async ({
  lab,
}) => {
  const { a, b } = await blueWithWeb(lab);
  await lab.group("later", {
    desired: 1,
    tags: { "kubernetes.io/cluster/c1": "owned", "lastcall/window": "sun 03:00-03:01 europe/berlin" },
  });
  const controller = await lab.startController({
    flags: ["--allow-replace-requests", "--repair-after", "1s", "--max-node-age", "21d"],
  });

  await lab.kubectl("annotate", "node", a.node, "lastcall/replace=true");
  await lab.untilGone(a);
  const condition = { type: "KernelDeadlock", status: "True", lastTransitionTime: new Date().toISOString() };
  await lab.kubectl(
    "patch",
    "node",
    b.node,
    "--subresource=status",
    "-p",
    JSON.stringify({ status: { conditions: [condition] } }),
  );
  await until(() => controller.logged("Replacing").length === 2, { timeoutMs: 45_000 });

  expect(controller.logged("Replacing").map(({ node, cause }) => `${node} ${cause}`)).toEqual([
    `${a.node} requested`,
    `${b.node} repair`,
  ]);
  expect(await ask(lab, ["status"])).toMatch(
    /^later +1\/1 +0-10 +- +\w+ of 21d +0 +(open|20\d\d-\d\d-\d\dT0[12]:00:00Z)$/m,
  );
});
