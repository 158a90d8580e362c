import { collectionPath } from "../lab/kube/api.ts";
import { runForJson, start } from "./support/commands.ts";
import { blueWithWeb, expect, test, until } from "./support/fixture.ts";

test("rotate finishes past an operator's PDB, once the operator switches over on the cordon", async ({ lab }) => {
  const { api, pods } = lab.cluster;
  const blue = await lab.group("blue", { desired: 2 });
  await lab.apps.statefulSet("db", { on: blue.map(({ node }) => node) });
  const setRole = (name: string, role: string) =>
    api.patch(`/api/v1/namespaces/default/pods/${name}`, { metadata: { labels: { role } } });
  await setRole("db-0", "primary");
  const { uid } = (await api.create({ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "db" } })).metadata;
  const budget = {
    apiVersion: "policy/v1",
    kind: "PodDisruptionBudget",
    metadata: {
      name: "db",
      ownerReferences: [{ apiVersion: "v1", kind: "ConfigMap", name: "db", uid, controller: true }],
    },
    spec: { minAvailable: 1, selector: { matchLabels: { role: "primary" } } },
  };
  await api.create(budget);
  await until(async () => (await api.get(`${collectionPath(budget)}/db`)).status.expectedPods);
  await lab.startController();

  const rotation = runForJson(lab, "rotate --group blue");
  // Whichever node goes first, the primary is switched over until it is on a new one.
  const operator = (async () => {
    for (const [primary, standby] of [
      ["db-0", "db-1"],
      ["db-1", "db-0"],
    ]) {
      const machine = blue.find(({ node }) => node === pods.named(primary).spec.nodeName);
      if (machine === undefined) return;
      await until(() => lab.node(machine)?.spec.unschedulable && lab.cluster.readyCount("db") === 2);
      expect(pods.named(primary)?.metadata.deletionTimestamp).toBeUndefined();
      await setRole(primary, "standby");
      await setRole(standby, "primary");
    }
  })();

  const [{ code, findings }] = await Promise.all([rotation, operator]);
  expect(code).toBe(0);
  expect(findings).toMatchObject([
    { severity: "warning", code: "budget", fix: expect.stringContaining("leave the PDB") },
  ]);
  await lab.untilGone(...blue);
  expect(lab.observer.app("db").lowestReady).toBe(1);
});

test("--allow waives the findings that it names, and no others", async ({ lab }) => {
  await blueWithWeb(lab, { budget: { maxUnavailable: 0 } });
  lab.cloud.apply("autoscaling", "SuspendProcesses", { AutoScalingGroupName: "blue", ScalingProcesses: ["Launch"] });
  await lab.startController();
  const plan = "rotate --group blue --dry-run --allow";

  const [one, both, grown, mistyped] = await Promise.all([
    runForJson(lab, `${plan} BUDGET`),
    start(lab, `${plan} budget,zone --allow suspended`).exited,
    runForJson(lab, "grow blue=4 --dry-run --allow suspended"),
    start(lab, `${plan} budgte`).exited,
  ]);

  expect(one).toMatchObject({ code: 3, findings: [{ code: "suspended" }, { code: "budget", waived: true }] });
  expect(one.findings[0].waived).toBeUndefined();
  expect(both).toMatchObject({ code: 0, stdout: expect.stringMatching(/waived +PDB default\/web .*--allow budget/) });
  expect(grown).toMatchObject({ code: 0, findings: [{ code: "suspended", waived: true }] });
  expect(mistyped).toMatchObject({ code: 2, stderr: expect.stringContaining("did you mean budget?") });
});
