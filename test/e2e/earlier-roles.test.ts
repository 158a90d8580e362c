import type { Controller } from "../lab/controller.ts";
import type { Lab } from "../lab/lab.ts";
import { expect, test } from "./support/fixture.ts";
import { lowestReady } from "./support/starting.ts";

const rule = (group: string, resources: string, verbs: string) => ({
  apiGroups: [group],
  resources: resources.split(" "),
  verbs: verbs.split(" "),
});

/** The ClusterRole of the first release's chart, which an upgrade of the image alone leaves in place. */
const WITH_SURGE_OFF = [
  rule("", "nodes", "get list watch patch"),
  rule("", "pods", "list watch delete"),
  rule("", "pods/eviction", "create"),
  rule("", "services", "list"),
  rule("", "replicationcontrollers persistentvolumeclaims persistentvolumes", "get"),
  rule("apps", "daemonsets", "list"),
  rule("apps", "replicasets statefulsets", "get"),
  rule("policy", "poddisruptionbudgets", "list watch"),
  rule("storage.k8s.io", "volumeattachments", "list watch"),
];
const BY_DEFAULT = [...WITH_SURGE_OFF, rule("", "pods", "patch"), rule("apps", "deployments", "get")];

async function drainUnder(lab: Lab, rules: object[], flags: string[]) {
  await lab.cluster.grant(rules);
  const [a, b] = await lab.group("blue");
  await Promise.all([
    lab.apps.deployment("web", { on: [a.node, a.node, a.node, b.node], startMs: 300 }),
    lab.apps.deployment("solo", { on: [a.node], startMs: 300 }),
    lab.apps.job("report", { on: a.node }),
  ]);
  const controller = await lab.startController({ flags });
  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);
  return controller;
}

/** Each call that RBAC refused is named in the log once, and the replica stays ready. */
async function expectToSayWhatItLacks(lab: Lab, controller: Controller, lacked: string[]) {
  const denied = await lab.plane.audit.calls({ isAuthorized: false });
  const actions = new Set(denied.map(({ verb, resource }) => `${verb} ${resource}`));
  expect([...actions]).toEqual(expect.arrayContaining(lacked));
  for (const action of actions)
    expect(
      controller.logged("PermissionMissing").filter(({ msg }) => msg.includes(`may not ${action}`)),
      action,
    ).toHaveLength(1);
  expect((await controller.get("/readyz")).status).toBe(200);
}

test("under the first release's default roles, it says what it lacks and keeps every app's limit", async ({ lab }) => {
  const controller = await drainUnder(lab, BY_DEFAULT, []);

  expect(lowestReady(lab)).toEqual({ web: 3, solo: 1 });
  await expectToSayWhatItLacks(lab, controller, ["get jobs"]);
});

test.for([["off"], ["auto"]])(
  "under its roles for surge off, --surge %s says what it lacks and keeps three quarters of an app",
  async ([surge], { lab }) => {
    lab.observer.allow("no-copy");
    const controller = await drainUnder(lab, WITH_SURGE_OFF, ["--surge", surge]);

    expect(lowestReady(lab)).toEqual({ web: 3, solo: 0 });
    await expectToSayWhatItLacks(lab, controller, ["get deployments"]);
  },
);
