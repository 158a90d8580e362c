import type { PodView } from "../../../src/core/model/cluster.ts";
import { SECOND } from "./clock.ts";
import { Replica } from "./replica.ts";
import type { World } from "./world.ts";

export const OWN_APP = "lastcall";

const restartDelayMs = ({ random }: World) => random.between(SECOND, 20 * SECOND);

function start(world: World, name: string, podUid?: string) {
  world.replicas.push(new Replica(world, name, podUid));
  world.emit("replicas");
}

/** Keeps this many replicas running on machines that are no part of the fleet. */
export function hostOutside(world: World, count: number) {
  let started = 0;
  const topUp = () => world.running().length < count && start(world, `${OWN_APP}-${++started}`);
  world.on("replicas", () => world.clock.after(restartDelayMs(world), topUp));
  for (let index = 0; index < count; index++) topUp();
}

/** Runs lastcall as a Deployment on the very nodes that it drains. A restarted container keeps its pod's name. */
export function hostInCluster(world: World, count: number) {
  const { api, cloud, kubelets, workloads } = world;
  const processOf = (uid: string) => world.replicas.find(({ podUid, state }) => podUid === uid && state !== "dead");
  const ensureRunning = ({ uid, name, nodeName, ready, stopping }: PodView) => {
    const canRun = ready && !stopping && kubelets.isAlive(api.nodeNamed(nodeName)?.instanceId);
    if (canRun && !processOf(uid)) start(world, name, uid);
  };
  api.pods.listeners.add(({ before, after }) => {
    const pod = (after ?? before) as PodView;
    if (pod.labels.app !== OWN_APP) return;
    if (after === undefined) processOf(pod.uid)?.kill();
    else if (!pod.stopping) ensureRunning(pod);
    else if (kubelets.isAlive(api.nodeNamed(pod.nodeName)?.instanceId)) processOf(pod.uid)?.stop();
  });
  cloud.on("poweredOff", ({ id }) => {
    const node = api.nodeOf(id);
    for (const { uid } of node ? api.podsOn(node.name) : []) processOf(uid)?.kill();
  });
  const restart = () => workloads.podsOf(OWN_APP).forEach(ensureRunning);
  world.on("replicas", () => world.clock.after(restartDelayMs(world), restart));
  cloud.on("poweredOn", () => world.clock.after(kubelets.boot.readyMs + SECOND, restart));
  workloads.apply({ name: OWN_APP, replicas: count });
}
