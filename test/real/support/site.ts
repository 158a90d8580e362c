import { NTH_TAG } from "../../bench/contenders/peers.ts";
import { isServing } from "../../lab/kube/pods.ts";
import { CLUSTER_TAG, type Lab } from "../../lab/lab.ts";
import type { Machine } from "../../lab/machines.ts";
import type { Stream } from "../../lab/real/client.ts";
import { RealLab } from "../../lab/real/real-lab.ts";
import { sleep, until } from "../../lab/support/until.ts";
import { APPS, type App, manifestsOf, POOL_LABEL, SYSTEM_TAINT } from "./apps.ts";

export const PATIENCE = { timeoutMs: 300_000 };

const WORKERS_A_GROUP = 2;
const BOOT_MS = 10_000;
/** From the completion of a hook to the power cut: long enough for an evicted DaemonSet pod to be back and Ready. */
const SHUTDOWN_MS = 8000;
const HOOK_TIMEOUT_SECONDS = 120;
const CLIENT_TIMEOUT_MS = 5000;
/** Requests flow this long before and after a scenario. */
const MARGIN_MS = 3000;

/** A cluster as a user has it: the apps on the two nodes of one ASG, and their client on a node that stays. */
export class Site {
  readonly real: RealLab;
  readonly lab: Lab;
  /** The ASG that the apps are on, or are moving to. */
  group = "";
  #groupsMade = 0;
  #system!: Machine;

  static async open(machineImage: string) {
    const site = new Site(await RealLab.open(machineImage));
    await site.#furnish().catch((error) => site.real.close().then(() => Promise.reject(error)));
    return site;
  }

  private constructor(real: RealLab) {
    this.real = real;
    this.lab = real.lab;
    this.lab.router.routeAsDeployed();
    this.lab.cloud.switches.proceedMs = SHUTDOWN_MS;
  }

  /** An ASG that any drainer can serve: NTH needs its tag, and Nodes that are named after their private DNS names. */
  async addGroup(desired = WORKERS_A_GROUP) {
    this.group = `workers-${++this.#groupsMade}`;
    const machines = await this.lab.group(this.group, {
      desired,
      spot: true,
      tags: { [CLUSTER_TAG]: "owned", [NTH_TAG]: "true" },
      hooks: [this.lab.drainHook({ timeoutSeconds: HOOK_TIMEOUT_SECONDS })],
      nodes: { joinMs: BOOT_MS, name: ({ privateDnsName }) => privateDnsName, labels: { [POOL_LABEL]: "worker" } },
    });
    await this.real.untilReady(machines);
  }

  get workers(): Machine[] {
    return this.lab.machinesOf(this.group).filter((machine) => this.#isRunning(machine));
  }

  /** Gives the ASG its two Ready nodes back, whatever an earlier scenario did to it. */
  async refill() {
    this.lab.cloud.apply("autoscaling", "UpdateAutoScalingGroup", {
      AutoScalingGroupName: this.group,
      DesiredCapacity: WORKERS_A_GROUP,
      MaxSize: 2 * WORKERS_A_GROUP,
    });
    await until(() => this.workers.length === WORKERS_A_GROUP, PATIENCE);
    await this.real.untilReady(this.workers);
    await this.#untilWhole();
  }

  /** The node of the single replica, which has a pod of every app that can move. */
  get busiest(): Machine {
    const [{ spec }] = this.lab.cluster.podsOf("single");
    return this.workers.find(({ node }) => node === spec.nodeName);
  }

  /** Counts requests from before `disturb` until every app is whole again, and no Service routes to a dead node. */
  async countRequestsDuring(disturb: () => Promise<unknown>): Promise<Stream[]> {
    const stopCounting = await this.startCounting();
    await disturb();
    await this.#untilWhole();
    return stopCounting();
  }

  async startCounting(): Promise<() => Promise<Stream[]>> {
    const services = await this.lab.cluster.api.list("/api/v1/namespaces/default/services");
    const targets = APPS.map(({ name, requestMs = 0 }) => ({
      name,
      url: `http://${services.find(({ metadata }) => metadata.name === name).spec.clusterIP}/?ms=${requestMs}`,
      timeoutMs: requestMs + CLIENT_TIMEOUT_MS,
    }));
    const stopLoad = await this.real.startLoad(this.#system, targets);
    await sleep(MARGIN_MS);
    return () => sleep(MARGIN_MS).then(stopLoad);
  }

  untilOff(...machines: Machine[]) {
    const isOff = (machine: Machine) => !this.#isRunning(machine);
    return until(() => machines.every(isOff), { ...PATIENCE, what: "the instances to be shut down" });
  }

  #isRunning({ id }: Machine) {
    return this.lab.cloud.instance(id).ec2State === "running";
  }

  async #furnish() {
    const { lab, real } = this;
    const nodes = { taints: [SYSTEM_TAINT], labels: { [POOL_LABEL]: "system" } };
    [[this.#system]] = await Promise.all([
      lab.group("system", { desired: 1, hooks: [], tags: {}, nodes }),
      this.addGroup(),
    ]);
    await real.untilReady([this.#system]);
    for (const object of APPS.flatMap(manifestsOf)) await lab.cluster.api.create(object);
    await this.#untilWhole();
    const stacked = APPS.filter(({ name }) => {
      const nodes = lab.cluster.podsOf(name).map(({ spec }) => spec.nodeName);
      return new Set(nodes).size < nodes.length;
    });
    if (stacked.length > 0) throw new Error(`the scheduler put two pods of ${stacked[0].name} on one node`);
  }

  #untilWhole() {
    const { cluster } = this.lab;
    const isOn = (node: string) => this.real.machines.computerOf(node) !== undefined;
    const workerCount = () =>
      cluster.nodes.all().filter(({ metadata }) => metadata.labels[POOL_LABEL] === "worker" && isOn(metadata.name))
        .length;
    const isWhole = ({ name, replicas = workerCount() }: App) => {
      const serving = cluster.podsOf(name).filter(isServing);
      return serving.length === replicas && serving.every(({ spec }) => isOn(spec.nodeName));
    };
    return until(() => APPS.every(isWhole), { ...PATIENCE, what: "every app to be whole" });
  }
}
