import PQueue from "p-queue";
import { EVENTS, type Report } from "../core/model/reports.ts";
import type { Connection } from "./connection.ts";

const MOST_WAITING = 2000;
/** Events on objects with no namespace live here, where `kubectl describe node` looks for them. */
const PATH = "/api/v1/namespaces/default/events";

/** Writes reports as Events on their Node, in the background. An Event that is lost is still in the log. */
export class NodeEvents {
  readonly #writes = new PQueue({ concurrency: 2 });
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  record({ event, node, text }: Report): void {
    const kind = EVENTS[event];
    if (node === undefined || !("onNode" in kind) || this.#writes.size >= MOST_WAITING) return;
    const time = new Date().toISOString();
    const body = {
      metadata: { generateName: `${node.name}.` },
      involvedObject: { apiVersion: "v1", kind: "Node", name: node.name, uid: node.uid },
      type: kind.level === "info" ? "Normal" : "Warning",
      reason: event,
      message: text,
      source: { component: "lastcall" },
      firstTimestamp: time,
      lastTimestamp: time,
      count: 1,
    };
    const write = (): Promise<unknown> =>
      this.#connection.call({ action: "create events", method: "POST", path: PATH, body });
    this.#writes.add(write, { priority: kind.level === "info" ? 0 : 1 }).catch(() => undefined);
  }

  flushed(): Promise<void> {
    return this.#writes.onIdle();
  }
}
