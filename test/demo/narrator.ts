import { createInterface } from "node:readline";
import { styleText } from "node:util";
import type { Controller } from "../lab/controller.ts";
import type { KubeObject } from "../lab/kube/api.ts";
import { isServing, isWorkload } from "../lab/kube/pods.ts";
import type { Lab } from "../lab/lab.ts";

type Style = Parameters<typeof styleText>[0];

const WIDTH = 80;

/** Tells what happens, a line at a time, so that a terminal and a pipe show the same story. */
export class Narrator {
  readonly #lab: Lab;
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
      const apps = podsOn(name)
        .filter(isWorkload)
        .map((pod) => `[${pod.metadata.labels.app}]`)
        .sort();
      console.log(`  ${styleText(name.startsWith("blue") ? "blue" : "green", name.padEnd(8))} ${apps.join(" ")}`);
    }
  }

  #onLog({ event, node, level, blocker, msg }: Record<string, string>) {
    if (event === "Fenced") this.#say("lastcall", node, "fences the node: no new pod lands on it", "cyan");
    else if (level !== "info" && blocker !== "budget") this.#say("lastcall", node ?? "", msg, "red");
  }

  #onPod(pod: KubeObject | undefined, before: KubeObject | undefined) {
    if (!pod || !isServing(pod) || (before && isServing(before))) return;
    const app = this.#lab.observer.apps.get(pod.metadata.labels?.app);
    const move = app?.moves.findLast(({ to }) => to === pod.spec.nodeName);
    if (!move) return;
    const ready = `${this.#lab.cluster.readyCount(app.name)} of ${app.replicas} Ready`;
    this.#say("k8s", move.from, `${app.name.padEnd(3)} -> ${move.to.padEnd(8)} ${ready}`, "dim");
  }

  #say(actor: string, node: string, text: string, style: Style) {
    const seconds = `${((Date.now() - this.#startedAtMs) / 1000).toFixed(1)}s`;
    const line = `${seconds.padStart(7)}  ${actor.padEnd(9)} ${node.padEnd(8)} ${text}`;
    console.log(styleText(style, line.length > WIDTH ? `${line.slice(0, WIDTH - 3)}...` : line));
  }
}

export function totals({ observer }: Lab, violations: string[]): string {
  const apps = [...observer.apps.values()];
  const rows = [
    ["Nodes replaced", observer.closedHooks.filter(({ how }) => how === "completed").length],
    ["Pods moved", apps.reduce((sum, app) => sum + app.moves.length, 0)],
    ["Pods cut off", observer.cutOff.length],
    ["Lowest availability", apps.map((app) => `${app.name} ${app.lowestReady} of ${app.replicas}`).join(", ")],
    ["Promises broken", violations.length],
  ];
  return [...rows.map(([label, value]) => `  ${`${label}`.padEnd(21)}${value}`), ...violations].join("\n");
}
