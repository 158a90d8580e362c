import { nodePath } from "../lab/kube/api.ts";
import { OPERATOR_USER } from "../lab/kube/audit.ts";
import { startGateway } from "../lab/kube/gateway.ts";
import { OPERATOR_KEY_ID } from "../lab/lab.ts";
import { ask, NO_SETTINGS, strandDatabase, untilCauses, why } from "./support/asking.ts";
import { expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";

const FINALIZER = { metadata: { finalizers: ["example.com/backup"] } };
const podPath = (name: string) => `/api/v1/namespaces/default/pods/${name}`;

test("why follows a budget to a full zone, with no settings and no controller, and changes nothing", async ({
  lab,
}) => {
  const { controller, held, fullZone } = await strandDatabase(lab);
  const budget = {
    ...{ cause: "budget", routine: false, group: "blue", instanceId: held.id, node: held.node },
    ...{ pod: "default/db-1", owner: "StatefulSet default/db", budget: "default/db" },
    chain: [
      "pod default/db-1 is blocked by PDB db, which allows no disruption right now",
      "the PDB must keep 1 of 2 pods healthy, and has 1",
      "pod default/db-0 is Pending",
      `no node in ${fullZone} has room for it, and its volume is there`,
    ],
    evidence: expect.stringContaining("Insufficient cpu"),
    next: "kubectl -n default describe pod db-0",
  };
  await untilCauses(lab, { [held.node]: "budget" });
  const [extended] = await why(lab, [], NO_SETTINGS);
  expect(extended).toMatchObject(budget);
  expect(extended.secondsLeft).toBeGreaterThan(8 * 3600);

  await controller.stop();
  const [stuck, text, status] = await Promise.all([
    why(lab, [], NO_SETTINGS),
    ask(lab, ["why"], NO_SETTINGS),
    ask(lab, ["status", "-o", "json"], NO_SETTINGS).then(JSON.parse),
  ]);
  expect(stuck).toMatchObject([
    { cause: "no-controller", node: held.node, next: "kubectl -n default get pods" },
    budget,
  ]);
  expect(text).toContain(`  because  ${budget.chain[3]}\n`);
  expect(status.controller).toEqual({ running: false, leader: null });
  // Nothing extends the hook now, so its timeout of 300 s is all there is.
  for (const { secondsLeft } of [...stuck, status.leaving[0]]) {
    expect(secondsLeft).toBeGreaterThan(150);
    expect(secondsLeft).toBeLessThanOrEqual(300);
  }

  const verbs = (await lab.plane.audit.calls({ user: OPERATOR_USER })).map(({ verb }) => verb);
  const actions = lab.cloud.calls
    .filter(({ accessKeyId }) => accessKeyId === OPERATOR_KEY_ID)
    .map(({ action }) => action);
  expect(new Set(["get", ...verbs])).toEqual(new Set(["get", "list"]));
  expect(new Set(actions.map((action) => action.slice(0, 8)))).toEqual(new Set(["Describe"]));
});

test("why tells apart all that a pod can do to hold its node", async ({ lab }) => {
  const machines = await lab.group("blue", { desired: 13 });
  const [strict, twice, crashing, job, bare, dead, hung, finalizing, disk, slow, picky, ledger, spare] = machines.map(
    ({ node }) => node,
  );
  const { apps, cluster } = lab;
  await cluster.api.patch(nodePath(picky), { metadata: { labels: { pool: "picky" } } });
  await lab.disks.create("data-files-0", { detachMs: "never" });
  await Promise.all([
    apps.deployment("web", { on: [strict, strict], budget: { maxUnavailable: 0 } }),
    apps.deployment("api", { on: [twice, spare], budget: { maxUnavailable: 1 } }),
    apps.deployment("broken", { on: [crashing], fault: "crash-loop", budget: { minAvailable: 1 } }),
    apps.job("report", { on: job, annotations: { "karpenter.sh/do-not-disrupt": "true" } }),
    apps.pod("debug", { on: bare }),
    apps.deployment("orphan", { on: [dead], ...UNTIL_TOLD }),
    apps.deployment("hung", { on: [hung], graceSeconds: 1 }),
    apps.deployment("backup", { on: [finalizing], graceSeconds: 1 }),
    apps.statefulSet("files", { on: [disk], withDisks: true }),
    apps.deployment("slow", { on: [slow], ...UNTIL_TOLD }),
    apps.deployment("picky", {
      on: [picky],
      ...UNTIL_TOLD,
      annotations: { "lastcall/drain": "best-effort" },
      spec: { nodeSelector: { pool: "picky" } },
    }),
    apps.statefulSet("ledger", { on: [ledger, ledger], budget: { maxUnavailable: 1 } }),
  ]);
  await apps.budget("api", { maxUnavailable: 1 }, "platform");
  for (const pod of ["backup-0", "ledger-0", "ledger-1"]) await cluster.api.patch(podPath(pod), FINALIZER);
  for (const node of [hung, finalizing]) cluster.kubelet.silence(node);
  // A second is too short a wait for the single replicas' copies.
  const controller = await lab.startController({
    flags: ["--ownerless", "hold", "--max-draining", "20", "--room-timeout", "1s"],
  });

  for (const { id } of machines.slice(0, -1)) lab.cloud.scaleIn(id);
  await untilStopping(lab, "orphan-0");
  await cluster.kubelet.kill(dead);
  await controller.untilLogged("Blocked", { blocker: "stuck-pod", node: hung });

  const entries = await untilCauses(lab, {
    ...{ [strict]: "budget", [twice]: "overlapping-budgets", [crashing]: "unhealthy-pod", [job]: "held-job" },
    ...{ [bare]: "ownerless", [dead]: "dead-kubelet", [hung]: "stuck-pod", [finalizing]: "finalizer" },
    ...{
      [disk]: "volume",
      [slow]: "stopping",
      [picky]: "pending-pods,stopping",
      [ledger]: "budget",
    },
  });
  const rootAt = (node: string) => entries[node].chain.at(-1);
  expect(entries[strict]).toMatchObject({ owner: "Deployment default/web", next: "kubectl -n default edit pdb web" });
  expect(entries[strict].waitingSeconds).toBeGreaterThanOrEqual(10);
  expect(rootAt(twice)).toContain("api and platform");
  expect(rootAt(crashing)).toBe("pod default/broken-0 is in CrashLoopBackOff");
  expect(rootAt(disk)).toContain("CSI driver");
  expect(rootAt(ledger)).toMatch(/ledger-\d cannot be replaced while it has the finalizer example.com\/backup/);
  expect(rootAt(picky)).toMatch(/^no node .*is open to it/);
  expect(entries[slow].routine).toBe(true);

  // The commands that it suggests work as printed.
  lab.observer.allow("forced-deletion");
  const freed = [crashing, job, bare];
  for (const node of freed) await lab.kubectl(...entries[node].next.replaceAll("'", "").split(" ").slice(1));
  await lab.untilGone(...machines.filter(({ node }) => freed.includes(node)));
});

test("why takes a name in the forms that people paste, and suggests one for a typo", async ({
  lab,
  onTestFinished,
}) => {
  const name = ({ privateDnsName }) => privateDnsName;
  const [a, b] = await lab.group("Blue", { desired: 2, nodes: { name } });
  const [c] = await lab.group("green", { desired: 1 });
  for (const { id } of [a, b, c]) lab.cloud.scaleIn(id);
  await until(() => [a, b, c].every(lab.isWaiting));
  const instancesFor = async (typed: string) => (await why(lab, [typed])).map(({ instanceId }) => instanceId).sort();

  const forms = [
    ` ${a.id.toUpperCase()} `,
    `node/${a.node}`,
    a.node.split(".")[0],
    lab.node(a).spec.providerID,
    `arn:aws:ec2:us-east-1:111122223333:instance/${a.id}`,
  ];
  expect(await Promise.all(forms.map(instancesFor))).toEqual(forms.map(() => [a.id]));
  for (const typed of ["blue/", lab.cloud.group("Blue").arn])
    expect(await instancesFor(typed)).toEqual([a.id, b.id].sort());
  expect(await lab.lastcall(["why", "gren"]).exited).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("did you mean green"),
  });
  expect(await ask(lab, ["why"])).toMatch(/^\S+: no-controller\n.*\n {2}likewise \S+, \S+\n(.+\n)+$/);

  const outage = await startGateway(lab.plane, () => 503);
  onTestFinished(outage.close);
  const KUBECONFIG = lab.plane.writeKubeconfig("outage", lab.plane.operatorToken, outage.url);
  expect(await why(lab, [], { KUBECONFIG })).toMatchObject([
    { cause: "no-kubernetes", chain: [expect.stringContaining("3 waiting instances"), expect.anything()] },
  ]);
});
