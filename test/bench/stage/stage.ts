import { realClock } from "../../lab/aws/clock.ts";
import type { Clock, GroupOptions } from "../../lab/aws/cloud.ts";
import { CLUSTER_TAG, Lab } from "../../lab/lab.ts";
import { startServers } from "../../lab/servers.ts";
import { sleep, until } from "../../lab/support/until.ts";
import { NTH_TAG } from "../contenders/peers.ts";
import { BackgroundLoad } from "./background-load.ts";
import { dressNode } from "./seed-objects.ts";
import { ownCpuSeconds } from "./usage.ts";

const RUN_LEFTOVERS = [
  "deployments",
  "replicasets",
  "statefulsets",
  "daemonsets",
  "controllerrevisions",
  "pods",
  "poddisruptionbudgets",
  "leases",
].map((collection) => `${collection}/default`);

/** Real time, except that whatever starts while `behindMs` is set counts as having started that long ago. */
class BackdatingClock implements Clock {
  behindMs = 0;
  now = () => Date.now() - this.behindMs;
  after = (ms: number, fn: () => void) => realClock.after(Math.max(0, ms - this.behindMs), fn);
}

/** One lab for many runs. Each run's groups and apps are cleared away, and the background stays. */
export class Stage {
  readonly lab: Lab;
  readonly clock: BackdatingClock;
  readonly background: BackgroundLoad;
  #groups: string[] = [];

  static async open(etcd?: string) {
    const clock = new BackdatingClock();
    return new Stage(await Lab.open(await startServers(undefined, { clock, etcd })), clock);
  }

  private constructor(lab: Lab, clock: BackdatingClock) {
    this.lab = lab;
    this.clock = clock;
    this.background = new BackgroundLoad(lab);
    lab.cluster.listsFromCache = true;
    lab.router.routeAsDeployed();
  }

  /** A group that every contender can serve: NTH needs its tag, and Nodes named after their private DNS names. */
  async group(size: number, { joinMs = 0, ...options }: Partial<GroupOptions> & { joinMs?: number } = {}) {
    const name = `group-${this.lab.cloud.groups().length}`;
    this.#groups.push(name);
    const machines = await this.lab.group(name, {
      desired: size,
      tags: { [CLUSTER_TAG]: "owned", [NTH_TAG]: "true" },
      hooks: [this.lab.drainHook({ timeoutSeconds: 1800 })],
      nodes: { joinMs, name: ({ privateDnsName }) => privateDnsName, dress: dressNode },
      ...options,
    });
    return { name, machines, nodes: machines.map(({ node }) => node) };
  }

  controlPlaneCpuSeconds(programs = /./) {
    return this.lab.plane.children
      .filter(({ name }) => programs.test(name))
      .reduce((sum, child) => sum + ownCpuSeconds(child.process.pid), 0);
  }

  /** The stand-in kubelet, the simulator and moto. */
  standInCpuSeconds() {
    return ownCpuSeconds(process.pid) + ownCpuSeconds(this.lab.servers.motoPid);
  }

  /** Lets the set-up's work die down, so that it is not billed to a contender. Gives up after 30 s. */
  async untilQuiet() {
    for (let tries = 0; tries < 100; tries++) {
      const before = this.controlPlaneCpuSeconds();
      await sleep(300);
      if (this.controlPlaneCpuSeconds() - before < 0.05) return;
    }
  }

  async clear() {
    const { cloud, cluster, plane, observer, machines, router, queue } = this.lab;
    await until(async () => !(await plane.erase(RUN_LEFTOVERS)) && cluster.pods.all().length === 0);
    for (const name of this.#groups.splice(0)) {
      const group = cloud.group(name);
      const target = { AutoScalingGroupName: name };
      if (group.refresh) cloud.apply("autoscaling", "CancelInstanceRefresh", target);
      cloud.apply("autoscaling", "DeleteLifecycleHook", { ...target, LifecycleHookName: "lastcall-drain" });
      group.tags.clear();
      cloud.setDesired(name, 0);
      await until(() => group.members.size === 0, { what: `${name} to empty` });
    }
    await Promise.all([machines.settled(), router.delivered()]);
    await until(() => cluster.nodes.all().length === this.background.nodeCount, { what: "the run's Nodes to go" });
    await plane.eraseEvents();
    cluster.kubelet.reset();
    observer.apps.clear();
    observer.cutOff.length = 0;
    await queue.renew();
  }

  async close() {
    await this.lab.router.delivered();
    this.lab.observer.stop();
    this.lab.disks.stop();
    await this.lab.servers.stop();
  }
}
