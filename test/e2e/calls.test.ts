import { tally } from "../bench/trial.ts";
import { CONTROLLER_USER, isConsistentPodList } from "../lab/kube/audit.ts";
import { expect, test } from "./support/fixture.ts";

const NODES = 10;
const PODS = 50;
/** Looser than the benchmark's target, because one-off calls are spread over a tenth of the pods. */
const MAX_KUBE_CALLS_PER_POD = 4;
/** Pending, if a slow machine keeps the node queued for a second, then started and completed. */
const MAX_CONDITION_WRITES_PER_NODE = 3;

test("a drain makes one eviction a pod, one consistent list a node, and few other calls", async ({ lab }) => {
  await lab.group("staying");
  const leaving = await lab.group("leaving", { desired: NODES });
  const on = leaving.map(({ node }) => node);
  // A replica that stays, and a strategy that spares all the others, keep the count free of waits for an app's limit.
  const staying = lab.machinesOf("staying")[0].node;
  const apps = Array.from({ length: PODS / NODES }, (_, index) => `app-${index}`);
  const options = { on: [...on, staying], stopMs: 1000, strategy: { maxUnavailable: NODES } };
  await Promise.all(apps.map((app) => lab.apps.deployment(app, options)));
  const controller = await lab.startController();
  await controller.untilLogged("Leading");
  const startedAtMs = Date.now();

  lab.cloud.setDesired("leaving", 0);
  await lab.untilGone(...leaving);

  const isDuringDrain = ({ atMs }: { atMs: number }) => atMs >= startedAtMs;
  // The Lease is renewed by the clock, so its count would measure this machine's speed.
  const calls = (await lab.plane.audit.calls({ user: CONTROLLER_USER }))
    .filter(isDuringDrain)
    .filter(({ resource }) => resource !== "leases");
  const kube = tally(calls.map(({ verb, resource }) => `${verb} ${resource}`));
  const aws = tally(
    lab
      .awsCalls()
      .filter(isDuringDrain)
      .map(({ action }) => action),
  );
  const awsTotal = Object.values(aws).reduce((sum, count) => sum + count);
  const consistentLists = calls.filter(isConsistentPodList);

  expect(kube["create pods/eviction"]).toBe(PODS);
  expect(consistentLists).toHaveLength(NODES);
  const conditionWrites = kube["patch nodes/status"];
  expect(conditionWrites / NODES).toBeLessThanOrEqual(MAX_CONDITION_WRITES_PER_NODE);
  expect((calls.length - conditionWrites) / PODS, JSON.stringify(kube)).toBeLessThanOrEqual(MAX_KUBE_CALLS_PER_POD);
  expect(aws.CompleteLifecycleAction).toBe(NODES);
  // How many messages share a confirmation depends on timing. With none shared, a node costs seven calls.
  expect(awsTotal / NODES, JSON.stringify(aws)).toBeLessThanOrEqual(8);
});
