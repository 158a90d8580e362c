import { nodePath } from "../lab/kube/api.ts";
import { CONTROLLER_KEY_ID, type Lab } from "../lab/lab.ts";
import type { Machine } from "../lab/machines.ts";
import { blueWithWeb, expect, unjudgedTest as test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";

// Each test plays a bad drainer. If the observer missed one, every other end-to-end test would prove less.

function complete(lab: Lab, { id }: Machine, { group = "blue", hook = "lastcall-drain" } = {}) {
  const input = {
    AutoScalingGroupName: group,
    LifecycleHookName: hook,
    InstanceId: id,
    LifecycleActionResult: "CONTINUE",
  };
  return lab.cloud.call("autoscaling", "CompleteLifecycleAction", input, { accessKeyId: CONTROLLER_KEY_ID });
}

async function scaleIn(lab: Lab, machine: Machine) {
  lab.cloud.scaleIn(machine.id);
  await until(() => lab.isWaiting(machine));
}

function fence(lab: Lab, { node }: Machine) {
  const spec = { unschedulable: true, taints: [{ key: "lastcall/leaving", effect: "NoSchedule" }] };
  return lab.kubectl("patch", "node", node, "--patch", JSON.stringify({ spec }));
}

test("a careful drain by kubectl breaks no promise, and its move is recorded", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { maxUnavailable: 1 } });
  await lab.apps.daemonSet("logs");
  await scaleIn(lab, a);
  await fence(lab, a);
  await lab.kubectl("drain", a.node, "--ignore-daemonsets");
  await complete(lab, a);
  await lab.untilGone(a);
  await until(() => lab.cluster.readyCount("web") === 2);

  expect(await lab.observer.violations()).toEqual([]);
  expect(lab.observer.cutOff).toEqual([]);
  expect(lab.observer.app("web")).toMatchObject({
    lowestReady: 1,
    moves: [{ pod: "web-0", from: a.node, to: expect.stringMatching(/blue-[23]/) }],
  });
});

test("a hook completed with no drain is caught, with the pod and the budget that it cost", async ({ lab }) => {
  const { a } = await blueWithWeb(lab, { budget: { minAvailable: 2 } });
  await scaleIn(lab, a);
  await complete(lab, a);
  await until(() => !lab.cluster.pods.named("web-0"));

  expect(lab.observer.cutOff).toEqual(["web-0"]);
  expect(await lab.observer.violations()).toEqual([
    "blue-1 was released with pod web-0 on it",
    "blue-1 was released without a fence",
    "web fell to 1 Ready when web-0 left; its budget needs 2",
  ]);
});

test("a release while a pod is still stopping is caught, unless the test names a fitting exception", async ({
  lab,
}) => {
  const { a } = await blueWithWeb(lab, UNTIL_TOLD);
  await scaleIn(lab, a);
  await fence(lab, a);
  await lab.cluster.api.delete("/api/v1/namespaces/default/pods/web-0");
  await untilStopping(lab, "web-0");
  await complete(lab, a);

  lab.observer.allow("containers-exited");
  expect(await lab.observer.violations()).toEqual(["blue-1 was released with pod web-0 on it"]);
  lab.observer.allow("dead-kubelet");
  expect(await lab.observer.violations()).toEqual([]);
});

test("a release before the fence has settled is caught", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await (await lab.spawnController({ settleMs: 60_000 })).kill();
  await scaleIn(lab, a);
  await fence(lab, a);
  await complete(lab, a);

  expect(await lab.observer.violations()).toEqual([expect.stringContaining("before 60000 ms had passed")]);
});

test("a hook that expires under a frozen controller is caught", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [lab.drainHook({ timeoutSeconds: 1 })] });
  (await lab.spawnController()).process.kill("SIGSTOP");
  lab.cloud.scaleIn(a.id);
  await lab.untilGone(a);

  expect(await lab.observer.violations()).toEqual([`hook lastcall-drain of ${a.id} expired while a controller ran`]);
});

test("an answer to another tool's hook, or to another cluster's, is caught", async ({ lab }) => {
  const [a] = await lab.group("blue", { hooks: [{ name: "backup" }] });
  const [x] = await lab.group("other", { tags: { "kubernetes.io/cluster/c2": "owned" } });
  await Promise.all([scaleIn(lab, a), scaleIn(lab, x)]);
  await complete(lab, a, { hook: "backup" });
  await complete(lab, x, { group: "other" });

  expect(await lab.observer.violations()).toEqual([
    "CompleteLifecycleAction answered someone else's hook backup of blue",
    "CompleteLifecycleAction answered someone else's hook lastcall-drain of other",
  ]);
});

test("the removal of someone else's taint, cordon or label is caught", async ({ lab }) => {
  const [a] = await lab.group("blue");
  await lab.cluster.taint(a.node, { key: "gpu", effect: "NoSchedule" });
  await lab.cluster.api.patch(nodePath(a.node), {
    metadata: { labels: { team: "ml" } },
    spec: { unschedulable: true },
  });
  const wipe = { metadata: { labels: { team: null } }, spec: { taints: [], unschedulable: false } };
  await lab.kubectl("patch", "node", a.node, "--patch", JSON.stringify(wipe));

  await expect
    .poll(() => lab.observer.violations())
    .toEqual(
      ["cordon", "taint gpu:NoSchedule", "label team=ml"].map(
        (mark) => `operator removed someone else's ${mark} from blue-1`,
      ),
    );
});

test("a pod deleted without the Eviction API is caught", async ({ lab }) => {
  await blueWithWeb(lab);
  await lab.kubectl("delete", "pod", "web-0", "--wait=false");

  await expect.poll(() => lab.observer.violations()).toEqual(["operator deleted pod web-0 without the Eviction API"]);
});
