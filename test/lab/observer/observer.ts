import { type Call, type Cloud, type CloudEvents, TERMINATING } from "../aws/cloud.ts";
import { ignoreMissing, type KubeObject, nodePath } from "../kube/api.ts";
import type { AuditLog } from "../kube/audit.ts";
import type { Cluster } from "../kube/cluster.ts";
import { isWorkload } from "../kube/pods.ts";
import type { Workloads } from "../kube/workloads.ts";
import type { Machines } from "../machines.ts";
import { QUEUE_IS_GONE, type Queue } from "../queue.ts";
import { until } from "../support/until.ts";
import { Account } from "./account.ts";
import { AppRecord } from "./availability.ts";
import { judgeHarms, type Verdict } from "./harms.ts";
import { History } from "./history.ts";
import { fencedSinceMs, foreignMarksRemoved, nodeWrites } from "./node-history.ts";
import type { Flags } from "./settings.ts";

type ClosedHook = CloudEvents["hookClosed"][0];
type Release = {
  node: string;
  atMs: number;
  revision: number;
  settleMs: number;
  isRegistered: boolean;
  pods: KubeObject[];
};

const isStopping = (pod: KubeObject) => pod.metadata.deletionTimestamp !== undefined;

/** The named reasons for which a pod may be on its node at release, and the pods that each can excuse. */
const EXCUSES = {
  deadline: () => true,
  "own-replica": () => true,
  operator: isStopping,
  "returned-pod": () => true,
  skipped: (pod: KubeObject) => pod.metadata.annotations?.["lastcall/drain"] === "skip",
  "dead-kubelet": isStopping,
  "containers-exited": (pod: KubeObject) =>
    pod.status.containerStatuses?.every((container: KubeObject) => container.state.terminated),
};

/** What a test may declare. None of it excuses anything under promise 7, whose exceptions are read off the world. */
export type Allowance = keyof typeof EXCUSES | "forced-deletion" | "broken-budget" | "expired-hook";

/** What the product was told, which the promises are relative to. */
export type Terms = {
  settleMs: number;
  accessKeyId: string;
  flagsAt(atMs: number): Flags;
  isOfCluster(groupName: string): boolean;
  isOurs(groupName: string, hookName: string): boolean;
  isControllerRunning(): boolean;
};

type Watched = { cloud: Cloud; cluster: Cluster; audit: AuditLog; machines: Machines; workloads: Workloads };

/**
 * Checks the product's promises from outside. No verdict rests on a watch being up to date: they come from the
 * simulator's events, consistent reads, the kubelet's own notes and the audit log.
 */
export class Observer {
  /** Workload pods that were running when their machine lost power. */
  readonly cutOff: string[] = [];
  /** A balancer's name, for each time that it lost its last healthy target. */
  readonly emptyBalancers: string[] = [];
  readonly apps = new Map<string, AppRecord>();
  readonly closedHooks: (ClosedHook & { atMs: number })[] = [];
  readonly #watched: Watched;
  readonly #terms: Terms;
  readonly #history: History;
  readonly #account: Account;
  readonly #allowed = new Set<Allowance>();
  readonly #noted: string[] = [];
  readonly #boots: { node: string; atMs: number }[] = [];
  readonly #releases: Promise<Release | undefined>[] = [];

  constructor(watched: Watched, terms: Terms) {
    this.#watched = watched;
    this.#terms = terms;
    const { cloud, cluster, machines, workloads } = watched;
    this.#history = new History(cluster);
    this.#account = new Account(cloud, machines, terms);
    cloud.on("hookClosed", (hook) => this.#onHookClosed(hook));
    cloud.on("poweredOn", (instance) => this.#boots.push({ node: machines.of(instance).node, atMs: Date.now() }));
    cloud.on("call", (call) => this.#onCall(call));
    cloud.on("healthyTargetsChanged", ({ name, healthy }) => healthy.length === 0 && this.emptyBalancers.push(name));
    machines.on("cutOff", ({ metadata }) => {
      this.cutOff.push(metadata.name);
      this.apps.get(metadata.labels?.app)?.cutOff.add(metadata.uid);
    });
    machines.beforeRemoval = () => Promise.all(this.#releases);
    workloads.on("app", (name, replicas) => this.apps.set(name, new AppRecord(name, replicas, cluster.podsOf(name))));
    workloads.on("budget", (name, budget) => this.apps.get(name)?.setBudget(budget));
    cluster.pods.on("change", this.#onPod);
  }

  /** Declares what this test provokes on purpose. */
  allow(...allowances: Allowance[]) {
    for (const allowance of allowances) this.#allowed.add(allowance);
  }

  /** Takes the time from the queue itself. It is dated by the last look that found the queue. */
  async watchForDeletion(queue: Queue) {
    let seenAtMs = Infinity;
    async function isGone() {
      const atMs = Date.now();
      const error = await queue.depth().then(() => undefined, String);
      if (error === undefined) seenAtMs = atMs;
      return QUEUE_IS_GONE.test(error ?? "");
    }
    await until(isGone, { what: "the queue to be deleted", timeoutMs: 120_000 });
    this.#account.queueDeletedAtMs = seenAtMs;
  }

  app(name: string): AppRecord {
    const record = this.apps.get(name);
    if (!record) throw new Error(`the lab has no app called ${name}`);
    return record;
  }

  /** One sentence for each broken promise so far. */
  async violations(): Promise<string[]> {
    const { releases, calls, harms } = await this.#review();
    const writes = nodeWrites(calls);
    const deletions = calls
      .filter(({ verb, resource }) => verb.startsWith("delete") && resource === "pods")
      .map(({ user, name }) => `${user} deleted pod ${name} without the Eviction API`);
    const breaches = [...this.apps.values()].flatMap((app) => app.breaches);
    return [
      ...this.#noted,
      ...releases.flatMap((release) => this.#judge(release, fencedSinceMs(writes, release.node, release.atMs))),
      ...foreignMarksRemoved(writes),
      ...(this.#allowed.has("forced-deletion") ? [] : deletions),
      ...(this.#allowed.has("broken-budget") ? [] : breaches),
      ...harms.violations,
    ];
  }

  /** How many harms each of promise 7's exceptions has excused so far. */
  async exceptions(): Promise<Verdict["exceptions"]> {
    return (await this.#review()).harms.exceptions;
  }

  stop() {
    this.#watched.cluster.pods.off("change", this.#onPod);
    this.#history.stop();
    this.#account.stop();
  }

  async #review() {
    const releases = (await Promise.all(this.#releases)).filter((release) => release !== undefined);
    const changes = await this.#history.changes();
    const calls = await this.#watched.audit.calls();
    this.#account.note();
    const harms = judgeHarms({ changes, releases, calls, account: this.#account, flagsAt: this.#terms.flagsAt });
    return { releases, calls, harms };
  }

  #onPod = (pod: KubeObject | undefined, before: KubeObject | undefined) =>
    this.apps.get((pod ?? before).metadata.labels?.app)?.see(pod, before);

  #onCall({ action, input, accessKeyId }: Call) {
    const answersHook = action === "CompleteLifecycleAction" || action === "RecordLifecycleActionHeartbeat";
    if (!answersHook || accessKeyId !== this.#terms.accessKeyId) return;
    const { AutoScalingGroupName: group, LifecycleHookName: hook } = input as Record<string, string>;
    if (!this.#terms.isOurs(group, hook))
      this.#noted.push(`${action} answered someone else's hook ${hook} of ${group}`);
  }

  #onHookClosed(hook: ClosedHook) {
    const { cloud, machines } = this.#watched;
    this.closedHooks.push({ ...hook, atMs: Date.now() });
    if (!this.#terms.isOurs(hook.groupName, hook.hookName)) return;
    if (hook.how === "timeout" && this.#terms.isControllerRunning() && !this.#allowed.has("expired-hook")) {
      this.#noted.push(`hook ${hook.hookName} of ${hook.instanceId} expired while a controller ran`);
    }
    const instance = cloud.instance(hook.instanceId);
    const retention = cloud.group(hook.groupName).settings.InstanceLifecyclePolicy?.RetentionTriggers;
    const isRetained = hook.result === "ABANDON" && retention?.TerminateHookAbandon === "retain";
    if (hook.how === "completed" && hook.transition === TERMINATING && instance.ec2State === "running" && !isRetained) {
      this.#releases.push(this.#inspect(machines.of(instance).node));
    }
  }

  async #inspect(node: string): Promise<Release | undefined> {
    const { api } = this.#watched.cluster;
    const moment = { node, atMs: Date.now(), settleMs: this.#terms.settleMs };
    try {
      const [revision, object, pods] = await Promise.all([
        this.#history.revision(),
        api.get(nodePath(node)).catch(ignoreMissing),
        this.#watched.cluster.listPodsOn(node),
      ]);
      return { ...moment, revision, isRegistered: object !== undefined, pods };
    } catch {
      if (!this.#allowed.has("deadline")) this.#noted.push(`${node} was released while Kubernetes was unreachable`);
    }
  }

  #judge({ node, atMs, settleMs, isRegistered, pods }: Release, fencedAtMs: number | undefined): string[] {
    if (!isRegistered) return [];
    const backAtMs = this.#boots.find((boot) => boot.node === node && boot.atMs >= atMs)?.atMs ?? Infinity;
    // A pod that stopped between the release and our read of the node is missing from the list, but not from these.
    const stoppedLate = this.#watched.cluster.kubelet.stops
      .filter(
        (stop) => stop.pod.spec.nodeName === node && stop.atMs > atMs && stop.atMs < backAtMs && isStopping(stop.pod),
      )
      .map((stop) => stop.pod);
    const isExcused = (pod: KubeObject) =>
      Object.entries(EXCUSES).some(([name, covers]) => this.#allowed.has(name as Allowance) && covers(pod));
    const names = new Set(
      [...pods, ...stoppedLate].filter((pod) => isWorkload(pod) && !isExcused(pod)).map((pod) => pod.metadata.name),
    );
    const faults = [...names].map((name) => `${node} was released with pod ${name} on it`);
    if (fencedAtMs === undefined) return [...faults, `${node} was released without a fence`];
    if (atMs - fencedAtMs >= settleMs || this.#allowed.has("deadline")) return faults;
    return [
      ...faults,
      `${node} was released ${atMs - fencedAtMs} ms after its fence, before ${settleMs} ms had passed`,
    ];
  }
}
