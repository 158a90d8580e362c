import { createInterface } from "node:readline";
import { styleText } from "node:util";
import wrapAnsi from "wrap-ansi";
import type { Controller } from "../lab/controller.ts";
import type { KubeObject } from "../lab/kube/api.ts";
import { isFinished, isServing, isWorkload } from "../lab/kube/pods.ts";
import type { Lab } from "../lab/lab.ts";
import type { AppRecord } from "../lab/observer/availability.ts";
import { rollingUpdateOf } from "../lab/observer/limits.ts";

type Style = Parameters<typeof styleText>[0];

const WIDTH = 80;

/** The controller's log in short, by blocker or else by event. */
const DOINGS: Record<string, string> = {
  Fenced: "cordons the node: no new pod lands on it",
  Deregistered: "takes the node out of the load balancer",
  Surged: "starts copies of the pods that must stay up",
  room: "waits for a node with room",
  "last-target": "keeps the balancer's last healthy target",
  "last-replica": "keeps an app's last Ready replica",
  "max-unavailable": "keeps an app within its rolling update's limit",
  "held-job": "lets the job finish, and moves the other pods",
  surge: "waits for a copy to be Ready",
  successor: "waits for the evicted pods to be scheduled",
  volume: "waits for a volume to detach",
  "trial-period": "lets the first pods prove the new nodes",
  probation: "moves no more pods: those on the new node fail",
  BrakeApplied: "applies the brake: the new nodes are at fault",
  RefreshPaused: "pauses the refresh until the new node is proven",
  RefreshResumed: "lets the refresh go on",
  BrakeLifted: "lifts the brake: the failed nodes are going",
  RefreshSuspended: "suspends the instance refresh",
  Reopened: "uncordons the node, so that its pods can return",
  MovedBack: "moves the failed pods back to the old nodes",
  brake: "keeps the node until someone decides",
};

/** Tells what happens, a line at a time, so that a terminal and a pipe show the same story. */
export class Narrator {
  jobsFinished = 0;
  hasToldOfHold = false;
  readonly #lab: Lab;
  /** A wait is logged for each pod that it holds, and told once for their node. */
  readonly #told = new Set<string>();
  readonly #startedAtMs = Date.now();

  constructor(lab: Lab, controller: Controller) {
    this.#lab = lab;
    const nodeOf = (id: string) => lab.machines.of({ id }).node;
    lab.cloud.on("launched", () => this.#say("aws", "", "launches an instance", "yellow"));
    lab.cloud.on("hookOpened", ({ instanceId }) =>
      this.#say("aws", nodeOf(instanceId), "wants this instance; the hook holds it", "yellow"),
    );
    lab.cloud.on("hookClosed", ({ instanceId, how }) => {
      if (how === "completed") this.#say("lastcall", nodeOf(instanceId), "completes the hook", "cyan");
    });
    lab.cloud.on("poweredOff", ({ id }) => this.#say("aws", nodeOf(id), "terminates the instance", "yellow"));
    lab.cluster.nodes.on("change", (node, before) => {
      if (!before) this.#say("k8s", node.metadata.name, "joins the cluster", "green");
    });
    lab.cluster.pods.on("change", (pod, before) => this.#onPod(pod, before));
    createInterface({ input: controller.process.stdout }).on("line", (line) => this.#onLog(JSON.parse(line)));
  }

  heading(text: string) {
    console.log(`\n${styleText("bold", text)}\n`);
  }

  showCommand([program, verb, ...flags]: string[]) {
    console.log(styleText("bold", `  $ ${[`${program} ${verb}`, ...flags].join(" \\\n      ")}`));
  }

  showCluster() {
    const { nodes, podsOn } = this.#lab.cluster;
    console.log();
    for (const name of nodes
      .all()
      .map((node) => node.metadata.name)
      .sort()) {
      const byApp = Map.groupBy(podsOn(name).filter(isWorkload), (pod) => pod.metadata.labels.app);
      const apps = [...byApp].map(([app, { length }]) => (length > 1 ? `[${app} x${length}]` : `[${app}]`)).sort();
      console.log(`  ${styleText(name.startsWith("blue") ? "blue" : "green", name.padEnd(8))} ${apps.join(" ")}`);
    }
  }

  #onLog({ event, node, level, blocker, msg }: Record<string, string>) {
    if (event === "Blocked" && msg.startsWith("the node is held")) return this.#tellOfHold(node, msg);
    if (event === "HoldingNode") return;
    const doing = DOINGS[blocker ?? event];
    if (this.#told.has(`${node} ${doing}`)) return;
    if (doing) {
      this.#told.add(`${node} ${doing}`);
      this.#say("lastcall", node ?? "", doing, "cyan");
    } else if (event === "OutdatedTaint") this.#say("lastcall", "", msg, "cyan");
    else if (level !== "info" && blocker !== "budget") this.#say("lastcall", node ?? "", msg, "red");
  }

  /** In full, as the log, the Node's Event and the webhook have it. */
  #tellOfHold(node: string, message: string) {
    this.hasToldOfHold = true;
    this.#say("lastcall", node, "holds the node, and tells a person:", "red");
    console.log(styleText("red", `\n${wrapAnsi(message, WIDTH - 11).replace(/^/gm, "         | ")}\n`));
  }

  #onPod(pod: KubeObject | undefined, before: KubeObject | undefined) {
    if (pod && before && isFinished(pod) && !isFinished(before) && !pod.metadata.deletionTimestamp) {
      this.#say("k8s", pod.spec.nodeName, `${pod.metadata.labels.app} finishes`, "green");
      this.jobsFinished++;
    }
    if (!pod || !isServing(pod) || (before && isServing(before))) return;
    const app = this.#lab.observer.apps.get(pod.metadata.labels?.app);
    if (!app) return;
    const ready = this.#lab.cluster.readyCount(app.name);
    if (ready >= app.replicas)
      this.#say("k8s", pod.spec.nodeName, `now runs ${app.name}, which has ${ready} Ready`, "dim");
  }

  #say(actor: string, node: string, text: string, style: Style) {
    const seconds = `${((Date.now() - this.#startedAtMs) / 1000).toFixed(1)}s`;
    const line = `${seconds.padStart(7)}  ${actor.padEnd(9)} ${node.padEnd(8)} ${text}`;
    console.log(styleText(style, line.length > WIDTH ? `${line.slice(0, WIDTH - 3)}...` : line));
  }
}

function availabilityOf({ cluster }: Lab, { name, lowestReady, replicas, budgetFloor }: AppRecord): string {
  const kind = cluster.workloads.Deployment.named(name) ? "Deployment" : "StatefulSet";
  const fewest = replicas - rollingUpdateOf(kind, cluster.workloads[kind].named(name).spec, replicas).down;
  const limit = budgetFloor ? `its PDB keeps ${budgetFloor}` : `no PDB; its own rolling update keeps ${fewest}`;
  return `${name.padEnd(5)}${lowestReady} of ${replicas}  (${limit})`;
}

export async function totals(lab: Lab, { jobsFinished }: Narrator, violations: string[]): Promise<string> {
  const { observer } = lab;
  const apps = [...observer.apps.values()].sort((a, b) => a.name.localeCompare(b.name));
  const moves = apps.reduce((sum, app) => sum + app.moves.length, 0);
  const pods = apps.reduce((sum, app) => sum + app.replicas, 0);
  const uses = Object.entries(await observer.exceptions()).map(([name, count]) => `${name} ${count}`);
  const rows = [
    ["Nodes replaced", observer.closedHooks.filter(({ how }) => how === "completed").length],
    ["Pod moves", `${moves}, for ${pods} pods: two replacements, and one undone`],
    ["Pods cut off", observer.cutOff.length],
    ...apps.map((app, index) => [index === 0 ? "Lowest availability" : "", availabilityOf(lab, app)]),
    ["Jobs finished", jobsFinished],
    ["Balancers emptied", observer.emptyBalancers.length],
    ["Exceptions used", uses.slice(0, 3).join(", ")],
    ["", uses.slice(3).join(", ")],
    ["Promises broken", violations.length],
  ];
  return [...rows.map(([label, value]) => `  ${`${label}`.padEnd(21)}${value}`), ...violations].join("\n");
}
