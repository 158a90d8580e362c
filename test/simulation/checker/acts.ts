import { EventEmitter } from "node:events";
import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { TERMINATING } from "../../lab/aws/cloud.ts";
import type { App } from "../world/app.ts";
import type { Call, Replica } from "../world/replica.ts";
import type { World } from "../world/world.ts";
import type { Facts } from "./facts.ts";

export interface Release {
  node: NodeView;
  replica: Replica;
}

export interface PodAct extends Release {
  /** As it was just before. */
  pod: PodView;
  app: App;
  /** Of the request that did it. */
  serial?: number;
}

interface ActEvents {
  /** Evicted, deleted, or handed to its ReplicaSet as the one to remove. */
  taken: [PodAct];
  /** Its node is cordoned, so that its operator is about to restart it. */
  cordoned: [PodAct];
  patched: [PodAct, after: PodView];
  /** A terminate hook is about to be completed in a way that lets the machine go. */
  released: [Release];
}

export const isSurged = ({ owner }: PodView) => owner?.kind === "Deployment" || owner?.kind === "Rollout";

const isFirstToGo = ({ annotations }: PodView) => Number(annotations["controller.kubernetes.io/pod-deletion-cost"]) < 0;

/** What lastcall has done to pods and nodes, as opposed to what it has asked for and been refused. */
export class Acts extends EventEmitter<ActEvents> {
  /** By pod uid. */
  readonly takenBy = new Map<string, Replica>();
  /** By app name: the pods that lastcall has taken, and that their controller has yet to create again. */
  readonly #unreplaced = new Map<string, PodView[]>();
  readonly #releasedAtMs = new Map<string | undefined, number>();

  constructor(world: World, facts: Facts) {
    super();
    const { api, workloads } = world;
    let serving: Call | undefined;
    world.on("call", (call) => {
      serving = call;
      const { action, input, replica, atMs } = call;
      const cordoned = action === "patch nodes" && input.patch.cordoned && api.nodes.get(input.node.uid);
      for (const pod of cordoned?.version === input.node?.version && cordoned ? api.podsOn(cordoned.name) : []) {
        const app = workloads.appOf(pod);
        if (app.restartsOnCordon && !pod.stopping)
          this.emit("cordoned", { pod, app, node: cordoned, replica, serial: call.serial });
      }
      if (action !== "CompleteLifecycleAction") return;
      const hook = facts.hooks
        .values()
        .find(({ instanceId, hookName }) => instanceId === input.InstanceId && hookName === input.LifecycleHookName);
      const node = api.nodeOf(input.InstanceId);
      if (hook?.transition !== TERMINATING || node === undefined) return;
      if (input.LifecycleActionResult === "ABANDON" && facts.retains(hook.groupName)) return;
      if (!this.isReleased(node)) this.emit("released", { node, replica });
      this.#releasedAtMs.set(node.instanceId, atMs);
    });
    world.cloud.on(
      "stateChanged",
      ({ id, state }) => /^(Pending|InService)/.test(state) && this.#releasedAtMs.delete(id),
    );

    api.pods.listeners.add(({ before: pod, after, atMs }) => {
      if (pod === undefined) return void this.#unreplaced.get(after.labels.app)?.shift();
      const node = api.nodeNamed(pod.nodeName);
      if (serving?.input.uid !== pod.uid || serving.atMs !== atMs || node === undefined || pod.stopping) return;
      const act = { pod, node, app: workloads.appOf(pod), replica: serving.replica, serial: serving.serial };
      const isPatch = serving.action === "patch pods";
      if (!isPatch && after && !after.stopping) return;
      serving = undefined;
      if (isPatch) this.emit("patched", act, after);
      if (isPatch && !(isSurged(pod) && !isSurged(after) && isFirstToGo(after))) return;
      this.takenBy.set(pod.uid, act.replica);
      this.emit("taken", act);
      const isReplaced = !isSurged(pod) && pod.owner !== undefined && pod.phase !== "finished";
      if (isReplaced) this.#unreplaced.set(act.app.name, [...this.unreplacedOf(act.app), pod]);
    });
  }

  unreplacedOf({ name }: App) {
    return this.#unreplaced.get(name) ?? [];
  }

  isReleased(node: NodeView | undefined) {
    return this.#releasedAtMs.has(node?.instanceId);
  }
}
