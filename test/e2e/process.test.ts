import { writeFileSync } from "node:fs";
import type { Lab } from "../lab/lab.ts";
import type { Outcome } from "../lab/support/child.ts";
import { blueWithWeb, expect, test, UNTIL_TOLD, untilStopping } from "./support/fixture.ts";

test("a drain shows in the log, in the Node's Events and in the metrics", async ({ lab }) => {
  const { a } = await blueWithWeb(lab);
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await controller.untilLogged("Released");

  const story = ["Fenced", "Draining", "Evicted", "Released"];
  expect(controller.logs.filter(({ event }) => story.includes(event))).toMatchObject(
    story.map((event) => ({ event, instanceId: a.id, node: a.node, level: "info" })),
  );
  expect(controller.stdout.trim().split("\n")).toHaveLength(controller.logs.length);
  await expect
    .poll(async () => (await lab.cluster.events(a.node)).map(({ reason }) => reason))
    .toEqual(expect.arrayContaining(["Fenced", "Released"]));
  expect(await controller.metric("lastcall_events_total", { event: "Released" })).toBe(1);
  expect(controller.logs.filter(({ level }) => level !== "info")).toEqual([]);
});

test("kubectl describe shows what blocks a node", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { maxUnavailable: 0 } });
  await lab.startController();

  lab.cloud.scaleIn(a.id);

  await expect.poll(() => lab.kubectl("describe", "node", a.node), { interval: 300 }).toMatch(/Warning +Blocked .*web/);
});

test("the controller is live at once, and ready only when it has read the cluster", async ({ lab }) => {
  await lab.group("blue");
  const gate = Promise.withResolvers<undefined>();
  const controller = await lab.spawnController({
    intercept: ({ url }) => (url.startsWith("/api/v1/nodes") ? gate.promise : undefined),
  });

  await controller.until(async () => (await controller.get("/healthz")).status === 200);
  expect((await controller.get("/readyz")).status).toBe(503);
  gate.resolve(undefined);
  await controller.untilReady();
  expect((await controller.get("/elsewhere")).status).toBe(404);
});

test("SIGTERM in the middle of a drain exits 0 and releases nothing, and the next process finishes", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  const first = await lab.startController();
  lab.cloud.scaleIn(a.id);
  const pod = await untilStopping(lab, "web-0");

  expect(await first.stop()).toMatchObject({ code: 0, stderr: "" });
  expect(lab.isWaiting(a)).toBe(true);

  lab.cluster.kubelet.finish(pod);
  await lab.startController();
  await lab.untilGone(a);
});

const run = async (lab: Lab, options: Parameters<Lab["spawnController"]>[0]) =>
  (await lab.spawnController(options)).exited;

const MISTAKES: [string, RegExp, (lab: Lab) => Promise<Outcome>][] = [
  ["an unknown flag", /--setle/, (lab) => run(lab, { flags: ["--setle", "2s"] })],
  ["a duration that is not one", /--release-delay.*soon/, (lab) => run(lab, { flags: ["--release-delay", "soon"] })],
  ["a choice that is not offered", /evict.*hold/, (lab) => run(lab, { flags: ["--ownerless", "keep"] })],
  [
    "a missing cluster name",
    /--cluster-name/,
    (lab) => lab.lastcall(["run", "--listen", "127.0.0.1:0"], { LASTCALL_CLUSTER_NAME: undefined }).exited,
  ],
  [
    "a missing queue URL",
    /--queue-url/,
    (lab) => lab.lastcall(["run", "--listen", "127.0.0.1:0"], { LASTCALL_QUEUE_URL: undefined }).exited,
  ],
  [
    "a queue that does not exist",
    /queue does not exist; check --queue-url/,
    (lab) => run(lab, { flags: ["--queue-url", `${lab.queue.url}-typo`] }),
  ],
  [
    "a kubeconfig that does not exist",
    /kubeconfig/i,
    (lab) => run(lab, { env: { KUBECONFIG: `${lab.servers.folder}/absent` } }),
  ],
  [
    "a kubeconfig that is not YAML",
    /kubeconfig/i,
    (lab) => {
      const KUBECONFIG = `${lab.servers.folder}/broken`;
      writeFileSync(KUBECONFIG, "clusters: [\n  {{");
      return run(lab, { env: { KUBECONFIG } });
    },
  ],
  [
    "a token that Kubernetes rejects",
    /Unauthorized; check the kubeconfig/,
    (lab) => run(lab, { env: { KUBECONFIG: lab.plane.writeKubeconfig("stranger", "expired") } }),
  ],
  [
    "having no AWS credentials",
    /AWS credentials/i,
    (lab) => run(lab, { env: { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined } }),
  ],
  [
    "a key that AWS rejects",
    /credentials/i,
    (lab) => {
      lab.cloud.faults.fail("*", { code: "InvalidClientTokenId" });
      return run(lab, {});
    },
  ],
];

test.for(MISTAKES)(
  "%s gives one clear line and a non-zero exit",
  { timeout: 45_000 },
  async ([, says, start], { lab }) => {
    const { code, stderr } = await start(lab);

    expect(stderr.trimEnd().split("\n")).toEqual([expect.stringMatching(says)]);
    expect(code).toBeGreaterThan(0);
  },
);
