/** What people do in the end, so that a random run leaves lastcall no reason to hold a node. */
import type { NodeView, PodView } from "../../src/core/model/cluster.ts";
import { isFenced } from "./checker/facts.ts";
import { type App, NAMESPACE } from "./world/app.ts";
import { SECOND } from "./world/clock.ts";
import { release } from "./world/controls.ts";
import { OWN_APP } from "./world/hosting.ts";
import { BALANCER_CONTROLLER } from "./world/target-gates.ts";
import type { Disk } from "./world/volumes.ts";
import type { World } from "./world/world.ts";

const SPARE_GROUP = "spare";

/** Fixes the image, and the machines that stay. */
export function mendMachines(world: World) {
  const { kubelets, faults } = world;
  faults.disarm();
  kubelets.imageIsBad = false;
  kubelets.podFault = undefined;
  for (const instance of world.instances()) {
    const stays = /^(InService|Pending)/.test(instance.state) && instance.ec2State === "running";
    if (stays && !kubelets.isAlive(instance.id)) kubelets.start(instance);
  }
}

/** Called again and again, since a refresh goes on to nodes with more to mend. */
export function mendHolds(world: World, { isOff }: { isOff: boolean }) {
  const { api, kubelets, workloads } = world;
  for (const instance of world.instances()) {
    if (instance.state.endsWith(":Wait") && instance.ec2State === "running" && !kubelets.isAlive(instance.id))
      kubelets.start(instance);
  }
  for (const app of workloads.apps.values()) if (!app.isOfNode) mendApp(world, app, isOff);
  // Its webhook and its gates outlast it.
  if (workloads.apps.get(BALANCER_CONTROLLER.name)?.deleted)
    workloads.apply({ ...BALANCER_CONTROLLER, deleted: false });
  for (const app of workloads.apps.values()) growBack(world, app);
  for (const [id, fault] of kubelets.podFaults) {
    if (fault.apps.length === 0) continue;
    kubelets.podFaults.set(id, { ...fault, apps: [] });
    kubelets.retry(api.podsOn(api.nodeOf(id)?.name ?? ""));
  }
  for (const pod of api.pods.all()) mendPod(world, pod);
  for (const disk of world.disks.all) if (!disk.isGivenUp) mendDisk(world, disk);
  if (!isOff) addRoom(world);
}

function mendApp({ workloads }: World, app: App, isOff: boolean) {
  const { name, broken, neverReady, webhook, quota, budgets = [], sharedBudget, paused, nodeSelector, disk } = app;
  // A PDB holds even in a cluster that is turned off.
  const keepsBudget = !isOff && budgets.length === 1 && typeof budgets[0] === "number" && budgets[0] > 0;
  const hasBadBudget = (budgets.length > 0 && !keepsBudget) || (isOff && sharedBudget);
  const hasNoOperator = disk === "local" && app.rebuildMs === undefined;
  const causes = [broken, neverReady, webhook, quota, paused, nodeSelector, hasBadBudget, hasNoOperator];
  // A ReplicaSet that the gate's webhook has refused tries again when a person touches it.
  if (app.targetGate === "Fail" && workloads.deployment(name)?.creationFailure) {
    workloads.endBackoffs(app);
    workloads.apply({ name });
  }
  if (!causes.some(Boolean) && !app.budgetSelectsJob) return;
  if (quota) workloads.endBackoffs(app);
  workloads.apply({
    ...{ name, broken: undefined, neverReady: false, webhook: undefined, quota: undefined, paused: false },
    ...{
      budgets: keepsBudget ? budgets : [],
      sharedBudget: isOff ? undefined : sharedBudget,
      nodeSelector: undefined,
      budgetSelectsJob: false,
      rebuildMs: 10 * SECOND,
    },
  });
}

const isShut = (node: NodeView | undefined) => node === undefined || node.cordoned || isFenced(node);

function isLeaving(world: World, nodeName: string | undefined) {
  const node = world.api.nodeNamed(nodeName);
  return world.instances().some(({ id, state }) => id === node?.instanceId && state.endsWith(":Wait"));
}

/** Nothing that lastcall may read tells an operator that has shrunk its app from one that has lost a pod. */
function growBack({ workloads }: World, { name, kind, replicas = 1, shrunkFrom = 0 }: App) {
  if (kind === "Custom" && replicas < shrunkFrom) workloads.apply({ name, replicas: shrunkFrom });
}

function mendPod(world: World, pod: PodView) {
  const { api, kubelets, workloads } = world;
  const { kind, disk, firstPodAnnotations = {}, annotations: template = {} } = workloads.appOf(pod);
  if (pod.runsToCompletion && pod.phase === "running") kubelets.finish(pod);
  // A template that lastcall cannot read is as good as a mark by hand.
  const isUnreadable = kind === "Bare" || kind === "Custom";
  const marks = Object.keys({ ...firstPodAnnotations, ...(isUnreadable && template) }).filter(
    (key) => !key.startsWith("lastcall/") && key in pod.annotations,
  );
  const kept = Object.entries(pod.annotations).filter(([key]) => !marks.includes(key));
  if (marks.length > 0) api.pods.update(pod.uid, { annotations: Object.fromEntries(kept) });
  const isDead = api.nodeNamed(pod.nodeName)?.ready === false && pod.owner?.kind !== "DaemonSet" && !pod.mirror;
  const isStillPinned = pod.unschedulable && pod.placement.length > 0 && !workloads.appOf(pod).isOfNode;
  if (isDead || isStillPinned) api.deletePod(pod.uid);
  // A pod that cannot end keeps a StatefulSet's name. On a leaving node that is lastcall's to see, unless the node
  // waits for that very name, has to outlast the others for the sake of lastcall's own pod, or keeps a disk for them.
  const hasSibling = () =>
    workloads.podsOf(pod.labels.app).some((each) => each.nodeName === pod.nodeName && !each.stopping);
  const cannotEnd = pod.containersExited || (isDead && pod.stopping);
  const goesLast = api.podsOn(pod.nodeName).some(({ labels }) => labels.app === OWN_APP);
  const isDraining = isLeaving(world, pod.nodeName) && isShut(api.nodeNamed(pod.nodeName));
  if (cannotEnd && (!isDraining || hasSibling() || goesLast || disk)) api.pods.remove(pod.uid);
}

/** The owner moves the data by hand, unless lastcall has been told that it may go and can take it alone. */
function mendDisk(world: World, disk: Disk) {
  const { api, disks, workloads } = world;
  const app = workloads.apps.get(disk.app) as App;
  const pod = workloads.podsOf(disk.app).find(({ name }) => name === disk.member);
  const isClosed = isShut(api.nodeNamed(disk.nodeName)) || disk.lostAtMs !== undefined;
  if (!isLeaving(world, disk.nodeName)) return void (isClosed && pod?.unschedulable && disks.giveUp(disk));
  const isReplaceable = [app.labels, app.annotations, api.namespace.labels].some(
    (marks) => marks?.["lastcall/local-data"],
  );
  const isAlone = !disks.all.some((each) => each !== disk && each.nodeName === disk.nodeName && !each.isGivenUp);
  const readyOthers = workloads.podsOf(disk.app).filter((each) => each !== pod && each.ready);
  const areOthersReady = readyOthers.length >= (app.replicas ?? 1) - 1;
  // A pod's own mark counts only if lastcall has seen it on the node.
  const record = JSON.parse(api.nodeNamed(disk.nodeName)?.annotations["lastcall/departure"] ?? "{}");
  const isSeen = pod?.nodeName !== undefined || record.expendableClaims?.includes(`${NAMESPACE}/${disk.member}`);
  if (!isClosed || (isReplaceable && isAlone && isSeen && areOthersReady)) return;
  disks.giveUp(disk);
  if (pod?.nodeName === disk.nodeName) api.deletePod(pod.uid);
  // A hostPath has no claim to delete, so only a person can say that its data has been moved.
  if (app.disk === "host-path") release(world, disk.instanceId);
}

/** Large nodes that nothing takes away, and enough of them for pods that share none. */
function addRoom({ cloud, kubelets, workloads }: World) {
  if (cloud.groups().some(({ name }) => name === SPARE_GROUP)) return;
  const apart = [...workloads.apps.values()].map(({ antiAffinity, replicas = 0 }) => (antiAffinity ? replicas + 1 : 1));
  Object.assign(kubelets, { cpuMillis: 256_000, podsPerNode: 110 });
  cloud.createGroup({ name: SPARE_GROUP, desired: Math.max(...apart), max: 100 });
}
