import { createReadStream, existsSync, statSync } from "node:fs";
import type { KubeObject } from "./api.ts";

export const ADMIN_USER = "lab";
export const OPERATOR_USER = "operator";
export const CONTROLLER_USER = "system:serviceaccount:default:lastcall";

/** Everything that the product does is logged, and so is every version of every Node, whoever wrote it. */
export const AUDIT_POLICY = {
  apiVersion: "audit.k8s.io/v1",
  kind: "Policy",
  omitStages: ["RequestReceived"],
  omitManagedFields: true,
  rules: [
    {
      level: "RequestResponse",
      verbs: ["create", "update", "patch"],
      resources: [{ resources: ["nodes", "nodes/status"] }],
    },
    { level: "None", users: [ADMIN_USER, "system:apiserver", "system:anonymous"] },
    { level: "Request", resources: [{ resources: ["pods/eviction"] }] },
    { level: "Metadata" },
  ],
};

export type Call = {
  user: string;
  verb: string;
  /** With its subresource, as in `pods/eviction`. */
  resource: string;
  name: string | undefined;
  uri: string;
  status: number;
  /** False if RBAC refused it. Admission answers 403 too. */
  isAuthorized: boolean;
  atMs: number;
  endedAtMs: number;
  request: KubeObject;
  response: KubeObject;
};

export const isConsistentPodList = ({ verb, resource, uri }: Call) =>
  verb === "list" && resource === "pods" && !uri.includes("resourceVersion=");

export class AuditLog {
  readonly path: string;
  #offset = 0;

  constructor(path: string) {
    this.path = path;
  }

  /** The calls since the last reset. A watch counts once, when it starts. */
  async calls(filter: Partial<Call> = {}): Promise<Call[]> {
    const calls: Call[] = [];
    for await (const call of this.stream(filter)) calls.push(call);
    return calls;
  }

  /** The same calls one at a time, for a log too large to hold. */
  async *stream(filter: Partial<Call> = {}): AsyncGenerator<Call> {
    let unfinished = "";
    for await (const chunk of createReadStream(this.path, { start: this.#offset, encoding: "utf8" })) {
      const lines = `${unfinished}${chunk}`.split("\n");
      unfinished = lines.pop() ?? "";
      yield* lines
        .filter((line) => line.startsWith('{"kind":"Event"'))
        .map((line) => JSON.parse(line))
        .filter(({ verb, stage }) => stage === (verb === "watch" ? "ResponseStarted" : "ResponseComplete"))
        .map(toCall)
        .filter((call) => Object.entries(filter).every(([key, value]) => call[key as keyof Call] === value));
    }
  }

  reset() {
    this.#offset = existsSync(this.path) ? statSync(this.path).size : 0;
  }
}

function toCall(entry: KubeObject): Call {
  const { resource, subresource, name } = entry.objectRef ?? {};
  return {
    user: entry.user.username,
    verb: entry.verb,
    resource: [resource, subresource].filter(Boolean).join("/"),
    name,
    uri: entry.requestURI,
    status: entry.responseStatus?.code,
    isAuthorized: entry.annotations?.["authorization.k8s.io/decision"] !== "forbid",
    atMs: Date.parse(entry.requestReceivedTimestamp),
    endedAtMs: Date.parse(entry.stageTimestamp),
    request: entry.requestObject,
    response: entry.responseObject,
  };
}
