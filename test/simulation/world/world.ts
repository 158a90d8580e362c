import { EventEmitter } from "node:events";
import type { DryRun } from "../../../src/controller/drain/dry-run.ts";
import type { NamespaceView } from "../../../src/core/model/cluster.ts";
import { DEFAULT_POLICY, type Policy } from "../../../src/core/model/policy.ts";
import type { Ports } from "../../../src/core/model/ports.ts";
import type { Report } from "../../../src/core/model/reports.ts";
import { Cloud, type GroupOptions, type Switches } from "../../lab/aws/cloud.ts";
import { SECOND, SimulatedClock } from "./clock.ts";
import { ApiServer } from "./cluster.ts";
import { Faults } from "./faults.ts";
import { hostInCluster, hostOutside } from "./hosting.ts";
import { type Boot, Kubelets } from "./kubelets.ts";
import { type NodeApp, runOperators } from "./operators.ts";
import { type Pool, runPools } from "./pools.ts";
import { MessageQueue, QUEUE_ARN } from "./queue.ts";
import { Random } from "./random.ts";
import type { Call, Replica } from "./replica.ts";
import { attachVolumes, Disks } from "./volumes.ts";
import { type App, Workloads } from "./workloads.ts";

export interface Setup {
  groups: readonly GroupOptions[];
  apps: readonly App[];
  nodeApps?: readonly NodeApp[];
  /** The labels and annotations of the one Namespace. They can be changed later, in `api.namespace`. */
  namespace?: Partial<NamespaceView>;
  /** By ASG name. With these, every Node is labelled with its ASG. */
  pools?: Readonly<Record<string, Pool>>;
  /** No incident changes these. */
  systemApps?: readonly App[];
  seed?: number;
  policy?: Partial<Policy>;
  switches?: Partial<Switches>;
  replicas?: number;
  inCluster?: boolean;
  boot?: Boot;
  /** Of the ASGs' target groups: 20 unless this says otherwise. */
  deregistrationSeconds?: number | undefined;
  /** What each Node has to offer: 4 CPUs and 8 pods unless this says otherwise. */
  nodeSize?: { cpuMillis?: number; podsPerNode?: number };
  nodeLabels?: Kubelets["labelsOf"];
  /** The longest that a request, or a reply, is on its way. */
  latencyMs?: number;
  /** How far the first replica's own clock is ahead. The second's is as far behind, and so on by turns. */
  clockSkewMs?: number;
  /** Calls to Auto Scaling pass through the product's rate limiter. */
  limitsCalls?: boolean;
  /** `--spot-for-every-node` */
  claimsEveryNode?: boolean;
  /** What runs in place of the controller. */
  program?: typeof DryRun;
  /** Comes between the controller and its ports, to plant a bug. */
  tamper?(ports: Ports, world: World): Ports;
}

interface WorldEvents {
  /** A request has arrived, whether or not it will be served. */
  attempt: [Call];
  /** A request is about to be served. */
  call: [Call];
  report: [Report, Replica];
  /** A replica has started, been told to stop, or died. */
  replicas: [];
}

/** Below the default `--settle`, which exists to outlast it. */
const BIND_WINDOW_MS = 1500;

/** An AWS account, a cluster and lastcall's replicas, on one clock. */
export class World extends EventEmitter<WorldEvents> {
  readonly clock = new SimulatedClock();
  readonly replicas: Replica[] = [];
  readonly faults = new Faults(this);
  readonly queue = new MessageQueue(this);
  readonly setup: Setup;
  readonly policy: Policy;
  readonly random: Random;
  readonly cloud: Cloud;
  readonly api: ApiServer;
  readonly workloads: Workloads;
  readonly kubelets: Kubelets;
  readonly disks: Disks;

  constructor(setup: Setup) {
    super();
    // One listener for each of the checker's rules is not a leak.
    this.setMaxListeners(0);
    this.setup = setup;
    this.policy = { ...DEFAULT_POLICY, ...setup.policy };
    this.random = new Random(setup.seed ?? 1);
    this.cloud = new Cloud({ clock: this.clock, switches: setup.switches });
    this.api = new ApiServer(this.clock, this.random);
    this.workloads = new Workloads(this.api, BIND_WINDOW_MS);
    this.kubelets = new Kubelets(this.api, this.workloads, this.cloud);
    Object.assign(this.kubelets, setup.nodeSize);
    this.kubelets.labelsOf = setup.nodeLabels ?? this.kubelets.labelsOf;
    if (setup.pools) runPools(this, setup.pools);
    Object.assign(this.api.namespace, setup.namespace);
    runOperators(this.api, this.workloads, setup.nodeApps);
    attachVolumes(this.api, this.workloads);
    this.disks = new Disks(this.api, this.workloads, this.cloud);
    this.cloud.on("message", ({ route, targetArn, body }) => {
      if (route === "eventbridge" || targetArn === QUEUE_ARN) this.queue.send(body);
    });
  }

  /** Resolves once the first machines have joined, their pods run, and a replica leads. */
  async start() {
    const { groups, apps, systemApps = [], replicas = 1, inCluster, boot } = this.setup;
    for (const group of groups) {
      for (const name of group.targetGroups ?? []) {
        this.cloud.createTargetGroup({
          name,
          deregistrationDelaySeconds: this.setup.deregistrationSeconds ?? 20,
          healthyAfterMs: 40 * SECOND,
        });
      }
      this.cloud.createGroup(group);
    }
    await this.clock.advance(0);
    this.kubelets.boot = boot ?? { registerMs: 20 * SECOND, readyMs: 30 * SECOND };
    (inCluster ? hostInCluster : hostOutside)(this, replicas);
    for (const app of [...apps, ...systemApps]) this.workloads.apply(app);
    await this.clock.advance(20 * SECOND);
  }

  running() {
    return this.replicas.filter(({ state }) => state === "running");
  }

  leader() {
    return this.running().find(({ controller }) => controller.snapshot().role === "leader");
  }

  instances() {
    return this.cloud.groups().flatMap(({ members }) => [...members]);
  }
}
