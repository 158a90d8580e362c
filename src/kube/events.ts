import PQueue from "p-queue";
import { type AppObject, EVENTS, type Report } from "../core/model/reports.ts";
import type { Connection } from "./connection.ts";

const MOST_WAITING = 2000;
const API_VERSIONS: Readonly<Record<string, string>> = {
  ...{ Deployment: "apps/v1", ReplicaSet: "apps/v1", StatefulSet: "apps/v1", DaemonSet: "apps/v1" },
  ...{ Node: "v1", Pod: "v1", ReplicationController: "v1", Job: "batch/v1", Rollout: "argoproj.io/v1alpha1" },
};

function subjectOf({
  event,
  node,
  object,
}: Report): (Partial<AppObject> & Pick<AppObject, "kind" | "name">) | undefined {
  if ("onApp" in EVENTS[event]) return object;
  return "onNode" in EVENTS[event] && node ? { kind: "Node", name: node.name, uid: node.uid } : undefined;
}

/** Writes reports as Events on their Node or their app, in the background. An Event that is lost is still in the log. */
export class Events {
  readonly #writes = new PQueue({ concurrency: 2 });
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  record(report: Report): void {
    const { event, text } = report;
    const [kind, subject] = [EVENTS[event], subjectOf(report)];
    if (subject === undefined || this.#writes.size >= MOST_WAITING) return;
    const time = new Date().toISOString();
    const body = {
      metadata: { generateName: `${subject.name}.` },
      involvedObject: { apiVersion: API_VERSIONS[subject.kind], ...subject },
      type: kind.level === "info" ? "Normal" : "Warning",
      reason: event,
      message: text,
      source: { component: "lastcall" },
      firstTimestamp: time,
      lastTimestamp: time,
      count: 1,
    };
    // `kubectl describe node` looks for a Node's Events in that one.
    const path = `/api/v1/namespaces/${subject.namespace ?? "default"}/events`;
    const write = (): Promise<unknown> =>
      this.#connection.call({ action: "create events", method: "POST", path, body });
    this.#writes.add(write, { priority: kind.level === "info" ? 0 : 1 }).catch(() => undefined);
  }

  flushed(): Promise<void> {
    return this.#writes.onIdle();
  }
}
