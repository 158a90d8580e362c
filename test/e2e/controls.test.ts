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

const LEASES = "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name=lastcall";

async function leaseOf(lab: Lab) {
  const [{ metadata }] = await lab.cluster.api.list(LEASES);
  const path = `/apis/coordination.k8s.io/v1/namespaces/${metadata.namespace}/leases/lastcall`;
  return {
    annotate: (annotations: object) => lab.cluster.api.patch(path, { metadata: { annotations } }),
    annotations: async () => (await lab.cluster.api.get(path)).metadata.annotations,
  };
}

test("controls that cannot be read are a pause, which other commands keep and resume shows before it lifts", async ({
  lab,
}) => {
  const { a, b } = await blueWithWeb(lab);
  const controller = await lab.startController();
  await controller.untilLogged("Leading");
  const lease = await leaseOf(lab);
  const text = '{"v":1,"pauses":[{"at":"yesterday","reason":"failover"}],"releases":[],"overrules":[]}';
  const Tags = [{ ResourceId: "blue", ResourceType: "auto-scaling-group", Key: "lastcall/max-age", Value: "3M" }];
  lab.cloud.apply("autoscaling", "CreateOrUpdateTags", { Tags });

  await lease.annotate({ "lastcall/controls": text });
  await controller.untilLogged("Paused");
  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Waiting", { blocker: "paused" });

  const [status, why, paused] = await Promise.all([
    ask(lab, ["status"]),
    ask(lab, ["why"]),
    control(lab, "pause", b.node, "--yes"),
  ]);
  for (const page of [status, why])
    expect(page.replace(/\s+/g, " ")).toMatch(
      /controls cannot be read \(its field pauses\[0\].at .*lastcall resume.*max-age of blue is "3M"/,
    );
  expect([paused.code, await evictions(lab)]).toEqual([0, []]);
  expect(await json(lab, "resume", "--yes")).toMatchObject({
    result: "done",
    unreadable: { "lastcall/controls": text },
  });
  expect(Object.keys(await lease.annotations()).join()).not.toContain("unreadable");
  await lab.untilGone(a);
});

test("ended pauses make way for a new one, and a Lease that is full all the same says what fills it", async ({
  lab,
}) => {
  const [a] = await lab.group("blue", { desired: 1 });
  const controller = await lab.startController();
  await controller.untilLogged("Leading");
  await controller.stop();
  const lease = await leaseOf(lab);
  const at = new Date(Date.now() - 60_000).toISOString();
  const pauses = Array.from({ length: 200 }, (_, n) => ({
    instanceId: `i-${n}`,
    at,
    until: at,
    reason: "障".repeat(200),
  }));
  const fillUp = async () => {
    const used = Buffer.byteLength(
      Object.entries({ ...(await lease.annotations()), filler: "" })
        .flat()
        .join(""),
    );
    await lease.annotate({ filler: "x".repeat(256 * 1024 - used) });
  };

  await fillUp();
  expect(await control(lab, "pause", "--yes")).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/Lease is full.*largest is filler/s),
  });

  await lease.annotate({
    filler: null,
    "lastcall/controls": JSON.stringify({ v: 1, pauses, releases: [], overrules: [] }),
  });
  await fillUp();
  expect(await json(lab, "pause", "--yes")).toMatchObject({ result: "done" });

  const lasting = pauses.slice(1).map(({ instanceId, reason }) => ({ instanceId, node: instanceId, at, reason }));
  await lease.annotate({
    filler: null,
    "lastcall/controls": JSON.stringify({ v: 1, pauses: lasting, releases: [], overrules: [] }),
  });
  expect((await control(lab, "pause", a.node, "--yes")).stderr).toMatch(/no room for these pauses.*shorter/s);
  expect(await json(lab, "pause", "--yes")).toMatchObject({ result: "done" });
});
