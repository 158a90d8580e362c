import type { Lab } from "../lab/lab.ts";
import { ask, NO_SETTINGS, untilCauses, why } from "./support/asking.ts";
import { runForJson } from "./support/commands.ts";
import { expect, test, until } from "./support/fixture.ts";
import { startRefresh } from "./support/replacement.ts";

const LAUNCH_FIRST = { MinHealthyPercentage: 100, MaxHealthyPercentage: 110, InstanceWarmup: 8 };

async function databaseOnLocalVolumes(lab: Lab) {
  const machines = await lab.group("blue");
  await Promise.all(
    machines.map(async ({ node }, index) => {
      const name = `data-db-${index}`;
      await lab.disks.create(name, { detachMs: 0 });
      const pin = { matchExpressions: [{ key: "kubernetes.io/hostname", operator: "In", values: [node] }] };
      const spec = { nodeAffinity: { required: { nodeSelectorTerms: [pin] } } };
      await lab.cluster.api.patch(`/api/v1/persistentvolumes/${name}`, { spec });
    }),
  );
  await lab.apps.statefulSet("db", { on: machines.map(({ node }) => node), withDisks: true });
  return machines;
}

test("a refresh over local volumes is suspended, and every command names the claim", async ({ lab }) => {
  const [a, b, c] = await databaseOnLocalVolumes(lab);
  const controller = await lab.startController();
  const plan = await runForJson(lab, "refresh blue --replace-all --dry-run");
  expect(plan.findings.filter(({ severity }) => severity === "blocker")).toMatchObject(
    Array(3).fill({ code: "local-data" }),
  );

  await startRefresh(lab, LAUNCH_FIRST);
  await controller.untilLogged("RefreshSuspended");

  const entries = await untilCauses(lab, { blue: "refresh-held", [a.node]: "local-data" });
  expect(entries[a.node]).toMatchObject({
    ...{ routine: false, app: "StatefulSet default/db", next: "kubectl -n default describe pvc data-db-0" },
    chain: [expect.stringContaining("volume claim default/data-db-0"), "only this node can reach that volume"],
    evidence: expect.stringContaining("the data is lost at the deadline"),
    advice: expect.stringMatching(/replaceable.*best-effort.*lastcall release blue-1/),
  });
  expect(entries[a.node].secondsLeft).toBeGreaterThan(8 * 3600);
  await expect
    .poll(() => ask(lab, ["status"]))
    .toMatch(/ {2}local-data: StatefulSet default\/db: .*data-db-0.*\n {4}ways out: /);
  const [text, status, release, doctor] = await Promise.all([
    ask(lab, ["why"], NO_SETTINGS),
    ask(lab, ["status"], NO_SETTINGS),
    ask(lab, ["release", a.node, "--dry-run"]),
    lab.lastcall(["doctor"]).exited,
  ]);
  expect(text).not.toMatch(/zone|us-east/);
  expect(text).toContain("to go on regardless, which destroys the data, annotate");
  expect(status).toContain("refresh: held");
  expect(release).toContain("this destroys the local data in volume claim default/data-db-0");
  expect(doctor.stdout).toMatch(/^ok +leftovers/m);
  expect([lab.isWaiting(b), lab.isWaiting(c), lab.cluster.readyCount("db")]).toEqual([false, false, 3]);

  await ask(lab, ["release", a.node, "--yes"]);

  // The history goes out with the Lease's next renewal.
  await expect
    .poll(async () => JSON.parse(await ask(lab, ["history", "-o", "json"])).departures, { timeout: 20_000 })
    .toMatchObject([{ node: a.node, exceptions: expect.arrayContaining(["operator"]) }]);
  // Giving up one disk is no consent to lose the next.
  await untilCauses(lab, { blue: "rebuild" });
  expect([lab.isWaiting(b), lab.isWaiting(c)]).toEqual([false, false]);

  lab.cloud.scaleIn(b.id);
  await controller.untilLogged("Blocked", { blocker: "local-data", node: b.node });
  await controller.stop();
  const [, held] = await why(lab, [b.node]).then((all) => all.filter(({ node }) => node === b.node));
  expect(held).toMatchObject({ cause: "local-data", chain: [expect.stringContaining("data-db-1"), expect.anything()] });
});

test("why names the app, the root cause and the ways out of each other hold", async ({ lab, onTestFinished }) => {
  const [picky, short] = await lab.group("blue");
  await lab.kubectl("label", "node", picky.node, "disk=fast");
  await Promise.all([
    lab.apps.statefulSet("search", { on: [picky.node], spec: { nodeSelector: { disk: "fast" } } }),
    lab.apps.statefulSet("queue", { on: [short.node, picky.node] }),
  ]);
  await lab.kubectl("cordon", picky.node);
  await lab.kubectl(
    "patch",
    "statefulset",
    "queue",
    "-p",
    '{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null},"template":{"spec":{"nodeSelector":{"disk":"none"}}}}}',
  );
  lab.observer.allow("forced-deletion");
  // kubectl can wait for ever on a pod whose successor has the same name.
  await lab.kubectl("delete", "pod", "queue-1", "--wait=false");
  await until(() => lab.cluster.podsOf("queue").some(({ spec }) => spec.nodeName === undefined));
  await lab.startController({ flags: ["--room-timeout", "1s"] });

  for (const { id } of [picky, short]) lab.cloud.scaleIn(id);

  await expect.poll(async () => (await why(lab)).filter(({ advice }) => advice).length, { timeout: 45_000 }).toBe(2);
  const entries = await untilCauses(lab, { [picky.node]: "room", [short.node]: "last-replica" });
  expect(entries[picky.node]).toMatchObject({
    ...{ routine: false, app: "StatefulSet default/search", otherwise: `lastcall release ${picky.node}` },
    chain: [expect.stringContaining("fits no other node"), expect.stringContaining("its node selector")],
  });
  expect(entries[short.node]).toMatchObject({
    app: "StatefulSet default/queue",
    next: "kubectl -n default describe pod queue-1",
  });

  await lab.kubectl("annotate", "namespace", "default", "lastcall/drain=best-effort");
  // As the lab: this runs after the reset, so the operator's call would count as the next test's.
  const undo = { metadata: { annotations: { "lastcall/drain": null } } };
  onTestFinished(() => lab.cluster.api.patch("/api/v1/namespaces/default", undo).then(() => undefined));
  await lab.untilGone(picky, short);
  await expect.poll(() => ask(lab, ["history"]), { timeout: 20_000 }).toMatch(/^ {2}exceptions +best-effort$/m);
});
