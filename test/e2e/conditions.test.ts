import { nodePath } from "../lab/kube/api.ts";
import { CONTROLLER_USER } from "../lab/kube/audit.ts";
import type { Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { blueWithWeb, expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { SHIELD } from "./support/replacement.ts";

const conditionsOn = async (lab: Lab, { node }: Machine) =>
  Object.fromEntries((await lab.cluster.api.get(nodePath(node))).status.conditions.map((each) => [each.type, each]));

test("kubectl wait follows a drain, and the node comes back with only the conditions that others set", async ({
  lab,
}) => {
  const [a] = await lab.group("blue", { desired: 1, max: 1, warmPool: { reuse: true } });
  await lab.group("green", { desired: 1 });
  await lab.apps.deployment("web", { on: [a.node], ...UNTIL_TOLD });
  const theirs = { type: "MaintenancePlanned", status: "True", reason: "MaintenanceWindow" };
  await lab.cluster.api.patch(`${nodePath(a.node)}/status`, { status: { conditions: [theirs] } });
  const before = await conditionsOn(lab, a);
  await lab.startController();

  lab.cloud.setDesired("blue", 0);
  await lab.kubectl("wait", "--for=condition=DrainInProgress", `node/${a.node}`);
  expect(await conditionsOn(lab, a)).toMatchObject({ ...before, Drained: { status: "False" } });
  expect(lab.node(a).metadata.annotations[SHIELD]).toBe("true");
  lab.cluster.kubelet.finish(await untilStopping(lab, "web-0"));
  await lab.kubectl("wait", "--for=condition=Drained", `node/${a.node}`);

  await until(() => lab.cloud.instance(a.id).state === "Warmed:Stopped");
  await lab.machines.settled();
  lab.cloud.setDesired("blue", 1);
  await expect
    .poll(() => conditionsOn(lab, a))
    .toEqual({ Ready: expect.objectContaining({ status: "True" }), MaintenancePlanned: before.MaintenancePlanned });
  expect(lab.node(a).metadata.annotations ?? {}).not.toHaveProperty([SHIELD]);
  expect(await lab.plane.audit.calls({ user: CONTROLLER_USER, resource: "nodes/status", status: 200 })).toHaveLength(3);
});

test("a controller that may not patch nodes/status says so, is not ready, and drains all the same", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  await lab.cluster.grant([
    { apiGroups: ["*"], resources: ["*"], verbs: ["get", "list", "watch", "create"] },
    { apiGroups: ["*"], resources: ["nodes", "pods"], verbs: ["*"] },
  ]);
  const controller = await lab.startController();

  lab.cloud.scaleIn(a.id);
  await expect
    .poll(() => controller.get("/readyz"))
    .toMatchObject({ status: 503, body: expect.stringContaining("patch nodes/status") });
  lab.cluster.kubelet.finish(await untilStopping(lab, "web-0"));
  await lab.untilGone(a);
});
