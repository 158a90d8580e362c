import http, { type IncomingMessage } from "node:http";
import https, { type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { createSecureContext } from "node:tls";
import PQueue from "p-queue";
import { ApiError, type CallObserver, type FailureKind, messageOf } from "../core/errors.ts";
import { SECOND_MS } from "../core/time.ts";
import type { KubeTarget } from "./config.ts";

export interface Call {
  /** As RBAC names it: `patch nodes`. */
  action: string;
  path: string;
  method?: "POST" | "PUT" | "PATCH" | "DELETE";
  query?: Readonly<Record<string, string | undefined>>;
  body?: object;
  /** Error statuses that are answers to the caller. */
  expect?: (status: Status) => boolean;
  timeoutMs?: number;
  /** Goes ahead of the queue of calls. */
  urgent?: boolean;
}

export interface Status {
  code: number;
  message?: string;
  details?: { causes?: { reason?: string }[] };
}

export type Reply<Body> = { ok: true; body: Body } | { ok: false; status: Status };

const CALL_TIMEOUT_MS = 20 * SECOND_MS;
/** Each needs a connection of its own, and a handshake costs more than a short wait for one that is open. */
const MOST_CALLS_AT_ONCE = 16;
/** Asking the library for credentials reads files, and may run a program. */
const CREDENTIALS_FOR_MS = 5 * SECOND_MS;

function kindOfStatus(code: number): FailureKind {
  if (code === 401 || code === 403) return "denied";
  if (code === 429) return "throttled";
  return code >= 500 ? "unavailable" : "rejected";
}

function statusOf(code: number, body: string): Status {
  try {
    return { ...JSON.parse(body), code };
  } catch {
    return { code };
  }
}

/**
 * HTTP to the API server, with the client library's credentials. The library's own calls open a TLS connection each,
 * have no deadline, and spend longer converting a list to its models than parsing it.
 */
export class Connection {
  readonly namespace: string;
  readonly #target: KubeTarget;
  readonly #observe: CallObserver;
  readonly #calls = new PQueue({ concurrency: MOST_CALLS_AT_ONCE });
  readonly #transport: typeof http | typeof https;
  readonly #agent: http.Agent;
  #credentials: { options: Promise<RequestOptions>; untilMs: number } | undefined;

  constructor(target: KubeTarget, observe: CallObserver) {
    this.namespace = target.namespace;
    this.#target = target;
    this.#observe = observe;
    this.#transport = target.server.startsWith("http:") ? http : https;
    this.#agent = new this.#transport.Agent({ keepAlive: true, timeout: 50 * SECOND_MS });
  }

  async call<Body>(call: Call): Promise<Reply<Body>> {
    const run = (): Promise<Reply<Body>> =>
      this.stream(call, undefined, async (response) => JSON.parse(await text(response)) as Body);
    return call.urgent ? run() : this.#calls.add(run);
  }

  /** Undefined if there is no such object. */
  async get<Body>(call: Call): Promise<Body | undefined> {
    const reply = await this.call<Body>({ ...call, expect: ({ code }) => code === 404 });
    return reply.ok ? reply.body : undefined;
  }

  async stream<Body>(
    call: Call,
    stop: AbortSignal | undefined,
    read: (response: IncomingMessage) => Promise<Body>,
  ): Promise<Reply<Body>> {
    const deadline = AbortSignal.timeout(call.timeoutMs ?? CALL_TIMEOUT_MS);
    let reply: Reply<Body>;
    try {
      const response = await this.#send(call, stop ? AbortSignal.any([stop, deadline]) : deadline);
      const code = response.statusCode ?? 0;
      reply =
        code < 300
          ? { ok: true, body: await read(response) }
          : { ok: false, status: statusOf(code, await text(response)) };
    } catch (error) {
      if (stop?.aborted) throw error;
      const code = deadline.aborted ? "Timeout" : ((error as NodeJS.ErrnoException).code ?? "Error");
      const isMisconfigured = /CERT|SSL|SIGNATURE|Credentials/.test(code);
      const detail = deadline.aborted ? "the API server did not answer in time" : messageOf(error);
      throw this.#failure(call, isMisconfigured ? "denied" : "unreachable", code, detail);
    }
    if (!reply.ok && !call.expect?.(reply.status)) {
      const { code, message = `HTTP ${code}` } = reply.status;
      throw this.#failure(call, kindOfStatus(code), String(code), message);
    }
    this.#observe("kubernetes", call.action);
    return reply;
  }

  #failure({ action }: Call, kind: FailureKind, code: string, detail: string): ApiError {
    const failure = { service: "kubernetes", action, kind, code } as const;
    this.#observe("kubernetes", action, failure);
    return new ApiError(failure, detail);
  }

  async #send(call: Call, signal: AbortSignal): Promise<IncomingMessage> {
    const { path, method = "GET", query = {}, body } = call;
    const { server, impersonate, config } = this.#target;
    const url = new URL(server + path);
    for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
    const credentials = await this.#authenticate();
    const payload = body && JSON.stringify(body);
    const headers = {
      ...credentials.headers,
      "User-Agent": "lastcall",
      Accept: "application/json",
      ...(impersonate !== undefined && { "Impersonate-User": impersonate }),
      ...(payload && {
        "Content-Type": method === "PATCH" ? "application/merge-patch+json" : "application/json",
        "Content-Length": Buffer.byteLength(payload),
      }),
    };
    const agent = config.getCurrentCluster()?.proxyUrl ? credentials.agent : this.#agent;
    return new Promise((resolve, reject) => {
      const request = this.#transport.request(url, { ...credentials, method, headers, agent, signal }, resolve);
      request.on("error", reject).end(payload);
    });
  }

  #authenticate(): Promise<RequestOptions> {
    if (this.#credentials === undefined || Date.now() >= this.#credentials.untilMs) {
      const options: RequestOptions = {};
      const applied = this.#target.config.applyToHTTPSOptions(options).then(
        // Made once here, and not again for every connection.
        () => ({ ...options, secureContext: createSecureContext(options) }),
        (error: unknown) => {
          throw Object.assign(new Error(`the kubeconfig's credentials: ${messageOf(error)}`), { code: "Credentials" });
        },
      );
      this.#credentials = { options: applied, untilMs: Date.now() + CREDENTIALS_FOR_MS };
    }
    return this.#credentials.options;
  }
}
