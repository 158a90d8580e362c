import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { AKS_NAME, type Aks, ArmError, NODE_RESOURCE_GROUP, RESOURCE_GROUP, SUBSCRIPTION } from "./model.ts";
import { clusterShape, eTagOf, poolShape, setShape, vmShape } from "./shapes.ts";

export type ArmCall = { atMs: number; method: string; path: string; status: number; hasToken: boolean };
type Reply = { status?: number; headers?: Record<string, string>; body?: unknown };

const GROUPS = `/subscriptions/${SUBSCRIPTION}/resourceGroups`;
export const CLUSTER_ID = `${GROUPS}/${RESOURCE_GROUP}/providers/Microsoft.ContainerService/managedClusters/${AKS_NAME}`;
const SETS = `${GROUPS}/${NODE_RESOURCE_GROUP}/providers/Microsoft.Compute/virtualMachineScaleSets`;

/** Resource Manager's wire protocol for one `Aks`, on a free loopback port. */
export class ResourceManager {
  readonly calls: ArmCall[] = [];
  url = "";
  pageSize = 100;
  /** In any 60 seconds. */
  callsPerMinute = Infinity;
  /** Picks further calls to answer with 429. */
  throttles: (call: { method: string; path: string }) => boolean = () => false;
  readonly #aks: Aks;
  readonly #server = createServer(async (request, response) => {
    const { status = 200, headers, body } = this.#answer(request, await text(request).catch(() => ""));
    response.writeHead(status, { ...(body !== undefined && { "content-type": "application/json" }), ...headers });
    response.end(JSON.stringify(body));
  });

  private constructor(aks: Aks) {
    this.#aks = aks;
  }

  static async start(aks: Aks) {
    const manager = new ResourceManager(aks);
    manager.#server.keepAliveTimeout = 0;
    await once(manager.#server.listen(0, "127.0.0.1"), "listening");
    manager.url = `http://127.0.0.1:${(manager.#server.address() as AddressInfo).port}`;
    return manager;
  }

  writes = () => this.calls.filter(({ method }) => method !== "GET");

  async close() {
    this.#server.close().closeAllConnections();
    await once(this.#server, "close");
  }

  #answer(request: IncomingMessage, body: string): Reply {
    const url = new URL(request.url ?? "", this.url);
    const call = { atMs: this.#aks.clock.now(), method: request.method ?? "", path: url.pathname };
    let reply: Reply;
    try {
      const isOverLimit = (this.calls[this.calls.length - this.callsPerMinute]?.atMs ?? -Infinity) > call.atMs - 60_000;
      if (isOverLimit || this.throttles(call)) throw new ArmError(429, "TooManyRequests", "Too many requests.");
      if (!url.searchParams.has("api-version")) throw new ArmError(400, "MissingApiVersionParameter", "No version.");
      reply = this.#route(request, url, JSON.parse(body || "{}"));
    } catch (error) {
      const { status = 500, code = "InternalServerError", message } = error as ArmError;
      reply = { status, headers: status === 429 ? { "retry-after": "1" } : {}, body: { error: { code, message } } };
    }
    this.calls.push({ ...call, status: reply.status ?? 200, hasToken: "authorization" in request.headers });
    return reply;
  }

  // biome-ignore lint/suspicious/noExplicitAny: the route decides the body's shape
  #route({ method, headers }: IncomingMessage, url: URL, body: any): Reply {
    const aks = this.#aks;
    const pools = [...aks.pools.values()];
    const behind = (setName: string) => aks.pool(setName.split("-")[1]);
    const routes: Record<string, (name: string) => Reply> = {
      [`GET ${CLUSTER_ID}`]: () => ({ body: clusterShape(aks) }),
      [`GET ${CLUSTER_ID}/agentPools`]: () => this.#page(url, pools, poolShape),
      [`GET ${CLUSTER_ID}/agentPools/*`]: (name) => ({ body: poolShape(aks.pool(name)) }),
      [`PUT ${CLUSTER_ID}/agentPools/*`]: (name) => {
        const existing = aks.pools.get(name);
        if (existing && headers["if-match"] && headers["if-match"] !== eTagOf(existing))
          throw new ArmError(412, "PreconditionFailed", "The pool has changed.");
        const accepted = this.#accepted(aks.putPool(name, body.properties));
        return { ...accepted, status: existing ? 200 : 201, body: poolShape(aks.pool(name)) };
      },
      [`POST ${CLUSTER_ID}/agentPools/*/deleteMachines`]: (name) => ({
        ...this.#accepted(aks.deleteMachines(aks.pool(name), body.machineNames)),
        status: 202,
      }),
      [`GET ${SETS}`]: () => this.#page(url, pools, setShape),
      [`GET ${SETS}/*`]: (name) => ({ body: setShape(behind(name)) }),
      [`PATCH ${SETS}/*`]: (name) => ({
        ...this.#accepted(aks.setCapacity(behind(name), body.sku.capacity)),
        body: setShape(behind(name)),
      }),
      [`POST ${SETS}/*/delete`]: (name) => ({
        ...this.#accepted(aks.deleteInstances(behind(name), body.instanceIds)),
        status: 202,
      }),
      [`GET ${SETS}/*/virtualMachines`]: (name) =>
        this.#page(url, aks.vmsOf(behind(name).name), (vm) =>
          vmShape(vm, url.searchParams.get("$expand") === "instanceView"),
        ),
      "GET /operations/*": (number) => ({ body: aks.operations[Number(number)] }),
    };
    if (aks.isLockedDown && method !== "GET" && url.pathname.startsWith(SETS))
      throw new ArmError(403, "DenyAssignmentAuthorizationFailed", "A deny assignment blocks this action.");
    for (const [route, handle] of Object.entries(routes)) {
      const match = new RegExp(`^${route.replace("*", "([^/]+)")}$`, "i").exec(`${method} ${url.pathname}`);
      if (match) return handle(match[1]);
    }
    throw new ArmError(404, "ResourceNotFound", `The resource ${url.pathname} was not found.`);
  }

  #accepted(operation: number): Reply {
    return { headers: { "azure-asyncoperation": `${this.url}/operations/${operation}?api-version=2026-04-01` } };
  }

  #page<Item>(url: URL, items: Item[], shape: (item: Item) => object): Reply {
    const from = Number(url.searchParams.get("$skiptoken"));
    const to = from + this.pageSize;
    const next = new URL(url);
    next.searchParams.set("$skiptoken", String(to));
    return { body: { value: items.slice(from, to).map(shape), ...(to < items.length && { nextLink: next.href }) } };
  }
}
