import { deploymentPath } from "../lab/kube/workloads.ts";
import { CLUSTER_TAG } from "../lab/lab.ts";
import { documentOf, writesToAws } from "./support/checkup.ts";
import { expect, test, until } from "./support/fixture.ts";

const TAGGED = { hooks: [], tags: { [CLUSTER_TAG]: "owned", "lastcall/enroll": "true" } };

test("status and the gauge show the ASGs that are not protected, and enroll --remove does not fight the tag", async ({
  lab,
}) => {
  await lab.group("blue", { ...TAGGED, desired: 1 });
  await lab.group("green", { desired: 2, hooks: [] });
  await lab.group("stray", { desired: 1, tags: {} });
  const controller = await lab.startController();
  await Promise.all([
    controller.untilLogged("Enrolled"),
    controller.untilLogged("UnprotectedGroup", { group: "stray" }),
  ]);

  const [status, text, removal] = await Promise.all([
    documentOf(lab, ["status"]),
    lab.lastcall(["status"]).exited,
    documentOf(lab, ["enroll", "blue", "--remove", "--yes"]),
  ]);

  expect(status.unprotected).toMatchObject([
    { group: "green", nodes: 2, fix: expect.stringContaining("lastcall/enroll=true") },
    { group: "stray", nodes: 1, reason: `it lacks the tag ${CLUSTER_TAG}` },
  ]);
  expect(text.stdout).toMatch(/^Unprotected: nodes of green are not drained/m);
  expect(await controller.metric("lastcall_unprotected_groups")).toBe(2);
  expect(removal).toMatchObject({ exitCode: 3, findings: [{ code: "still-enrolled" }] });
  expect(writesToAws(lab)).toEqual(["PutLifecycleHook"]);
});

test("a controller that is uninstalled shortens its hooks, and one that restarts does not", async ({ lab }) => {
  const [a] = await lab.group("blue", { ...TAGGED, desired: 1 });
  await lab.apps.deployment("lastcall", { on: [a.node] });
  const timeout = () => lab.cloud.group("blue").hooks.get("lastcall-drain")?.timeoutSeconds;
  async function lead() {
    const controller = await lab.startController({ flags: ["--pod-name", "lastcall-0"] });
    await controller.untilLogged("Leading");
    await until(() => timeout() === 1800 && lab.awsCalls().at(-1).action !== "PutLifecycleHook");
    return controller;
  }

  await (await lead()).stop();
  expect(timeout()).toBe(1800);

  const last = await lead();
  await until(() => lab.awsCalls("DescribeLifecycleHooks").length > 3);
  await lab.cluster.api.delete(deploymentPath("lastcall"));
  await last.stop();
  expect([timeout(), last.logged("HookShortened").length]).toEqual([290, 1]);

  await lead();
});

test("rotate sends a node of Karpenter's to Karpenter", async ({ lab }) => {
  await lab.group("blue", { desired: 1 });
  lab.machines.configure("loose", { labels: { "karpenter.sh/nodepool": "default" } });
  const loose = lab.machines.of(lab.cloud.createInstance());
  await until(() => lab.node(loose));

  const { code, stderr } = await lab.lastcall(["rotate", loose.node, "--dry-run"]).exited;

  expect([code, stderr]).toEqual([1, expect.stringContaining(`kubectl delete node ${loose.node}`)]);
});
