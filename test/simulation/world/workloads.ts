import type { DaemonSetView, PodView, QuotaView, ServiceView, WorkloadView } from "../../../src/core/model/cluster.ts";
import { type App, belongsOn, deploymentOf, hashLabelOf, isPerNode, NAMESPACE, selectorOf } from "./app.ts";
import { Budgets } from "./budgets.ts";
import type { ApiServer } from "./cluster.ts";
import { Job, onePerNode, onlyOnce, operator, statefulSet } from "./controllers.ts";
import { Deployment } from "./deployment.ts";
import { type AppController, type ControllerDeps, PodFactory, requestsOf } from "./pods.ts";
import { Scheduler } from "./scheduler.ts";
import { TargetGates } from "./target-gates.ts";

export { type App, NAMESPACE };

const CONTROLLERS: Record<NonNullable<App["kind"]>, (deps: ControllerDeps) => AppController> = {
  ReplicaSet: (deps) => new Deployment(deps),
  Rollout: (deps) => new Deployment(deps),
  StatefulSet: statefulSet,
  Custom: operator,
  DaemonSet: onePerNode,
  Static: onePerNode,
  Bare: onlyOnce,
  Job: (deps) => new Job(deps),
};

/** The controller manager and the scheduler. */
export class Workloads {
  readonly apps = new Map<string, App>();
  /** Told of an app just before it changes. */
  readonly listeners = new Set<(before: App) => void>();
  readonly scheduler: Scheduler;
  readonly budgets: Budgets;
  readonly gates: TargetGates;
  readonly #api: ApiServer;
  readonly #factory: PodFactory;
  readonly #controllers = new Map<string, AppController>();
  readonly #wakesAtMs = new Set<number>();
  /** The apps whose controllers have something to look at. */
  readonly #changed = new Set<string>();
  readonly #perNode = new Set<string>();
  #isDue = false;

  constructor(api: ApiServer, bindWindowMs: number) {
    this.#api = api;
    this.#factory = new PodFactory(api, () => this.gates.isControllerUp());
    this.gates = new TargetGates(api, this);
    this.scheduler = new Scheduler(api, bindWindowMs, () => this.#soon());
    this.budgets = new Budgets(api, this);
    api.volumes.listeners.add(() => this.#soon());
    api.webhookFor = (pod) => this.appOf(pod).webhook;
    api.nodes.listeners.add(() => this.#soon(...this.#perNode));
    api.pods.listeners.add(({ before, after }) => this.#soon((after ?? before)?.labels.app ?? ""));
    api.pods.listeners.add(({ before, after }) => {
      const hasJustStarted = before?.phase === "pending" && after?.phase === "running" && this.isFirst(after);
      const cpuMillis = hasJustStarted ? this.appOf(after).resizedCpuMillis : undefined;
      if (cpuMillis !== undefined) api.later(0, () => this.scheduler.resize(after, cpuMillis));
    });
    api.budgets.listeners.add(({ after }) => this.#changed.add(after?.selector?.[0].values?.[0] ?? ""));
  }

  /** Creates or changes an app. Its kind stays what it first was. */
  apply(changes: App) {
    const before = this.apps.get(changes.name);
    const app = { kind: "ReplicaSet" as const, replicas: 1, ...before, ...changes };
    if (before) for (const listener of this.listeners) listener(before);
    else {
      const deps = { api: this.#api, factory: this.#factory, wakeAt: (atMs: number) => this.#wakeAt(atMs) };
      this.#controllers.set(app.name, CONTROLLERS[app.kind](deps));
    }
    this.apps.set(app.name, app);
    if (isPerNode(app)) this.#perNode.add(app.name);
    this.budgets.apply(app);
    this.#soon(app.name);
  }

  appOf(pod: PodView) {
    return this.apps.get(pod.labels.app) as App;
  }

  podsOf(name: string) {
    return this.#api.pods.under(`app ${name}`);
  }

  /** Its owner is gone. */
  isGarbage(pod: PodView) {
    const app = this.appOf(pod);
    return pod.owner !== undefined && (!!app.deleted || this.#deploymentOf(app)?.hasOwner(pod) === false);
  }

  isFirst(pod: PodView) {
    return this.#factory.isFirst(pod);
  }

  failureOf(pod: PodView) {
    return this.#factory.failureOf(pod, this.appOf(pod));
  }

  /** Or a StatefulSet. A Deployment's first ReplicaSet has its name, and later ones add `-r` and their revision. */
  replicaSet(name: string): WorkloadView | undefined {
    const app = this.apps.get(name.replace(/-r\d+$/, ""));
    if (app === undefined || app.deleted) return undefined;
    const { replicas = 0, minReadyMs = 0, annotations: podAnnotations = {} } = app;
    const template = { podAnnotations, podRequests: requestsOf(app.cpuMillis) };
    if (app.kind === "StatefulSet") {
      const selector = selectorOf({ app: name });
      return { replicas, minReadyMs, selector, owner: undefined, isOrdered: !app.parallel, ...template };
    }
    const replicaSet = this.#deploymentOf(app)?.replicaSets.find(({ owner }) => owner.name === name);
    if (replicaSet === undefined) return undefined;
    const selector = selectorOf({ app: app.name, [hashLabelOf(app)]: String(replicaSet.revision) });
    return { replicas: replicaSet.replicas, minReadyMs, selector, owner: deploymentOf(app), ...template };
  }

  deployment(name: string) {
    const app = this.apps.get(name);
    return app && !app.deleted ? this.#deploymentOf(app)?.view(app) : undefined;
  }

  /** A ReplicaSet that has been refused may otherwise take a quarter of an hour to try again. */
  endBackoffs(app: App) {
    for (const replicaSet of this.#deploymentOf(app)?.replicaSets ?? []) replicaSet.endBackoff();
  }

  job(name: string) {
    const [app, controller] = [this.apps.get(name), this.#controllers.get(name)];
    return controller instanceof Job && !app.deleted ? controller.view(app) : undefined;
  }

  daemonSets(): DaemonSetView[] {
    return [...this.apps.values()]
      .filter(({ kind, deleted }) => kind === "DaemonSet" && !deleted)
      .map((app) => {
        const { name, avoidsTaints, nodeSelector } = app;
        const nodeNames = new Set(this.#api.nodes.view().flatMap((node) => (belongsOn(app, node) ? node.name : [])));
        const readyPods = this.podsOf(name).filter(({ ready, nodeName }) => ready && nodeNames.has(nodeName)).length;
        return {
          ...{ uid: `owner-${name}`, namespace: NAMESPACE, name },
          ...{ scheduledPods: nodeNames.size, unreadyPods: nodeNames.size - readyPods },
          selector: selectorOf({ app: name }),
          placement: nodeSelector ? [selectorOf(nodeSelector)] : [],
          tolerations: avoidsTaints ? [] : [{ operator: "Exists" }],
        };
      });
  }

  /** Each app's is scoped to a priority class of its name. */
  quotas(): QuotaView[] {
    return [...this.apps.values()].flatMap(({ name, quota }) =>
      quota === undefined
        ? []
        : { namespace: NAMESPACE, name, priorityClasses: [name], left: { pods: quota - this.podsOf(name).length } },
    );
  }

  services(): ServiceView[] {
    return [...this.apps.values()].flatMap(({ name, service }) =>
      service ? [{ name, selector: { app: name }, reach: service, local: false }] : [],
    );
  }

  #deploymentOf({ name }: App) {
    const controller = this.#controllers.get(name);
    return controller instanceof Deployment ? controller : undefined;
  }

  #wakeAt(atMs: number) {
    if (this.#wakesAtMs.has(atMs)) return;
    this.#wakesAtMs.add(atMs);
    this.#api.clock.after(atMs - this.#api.clock.now(), () => {
      this.#wakesAtMs.delete(atMs);
      this.#soon(...this.apps.keys());
    });
  }

  #soon(...names: string[]) {
    for (const name of names) this.#changed.add(name);
    if (this.#isDue) return;
    this.#isDue = true;
    const api = this.#api;
    api.later(50, () => {
      const apps = [...this.apps.values()].filter(({ name }) => this.#changed.has(name));
      this.#changed.clear();
      for (const app of apps) {
        const pods = this.podsOf(app.name);
        if (!app.deleted) this.#controllers.get(app.name)?.reconcile(app, pods);
        for (const pod of pods) if (this.isGarbage(pod)) api.deletePod(pod.uid);
      }
      for (const pod of api.podsOn(undefined)) this.scheduler.schedule(pod, this.appOf(pod));
      for (const app of apps) this.budgets.count(app);
      this.#isDue = false;
    });
  }
}
