import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import { ApiError, type CallObserver, type FailureKind, messageOf } from "../core/model/errors.ts";
import { SECOND_MS } from "../core/model/time.ts";
import { type Clock, jitterMs, sleep, systemClock } from "../runtime/clock.ts";
import { ServerClock } from "../runtime/server-clock.ts";
import type { KubeTarget } from "./config.ts";
import { type Credential, Credentials, CredentialsError } from "./credentials.ts";
import { Lanes } from "./lanes.ts";
import { type Request, Transport } from "./transport.ts";

export interface Call {
  /** As RBAC names it: `patch nodes`. */
  action: string;
  path: string;
  method?: "POST" | "PUT" | "PATCH" | "DELETE";
  query?: Readonly<Record<string, string | undefined>>;
  body?: object;
  /** The PATCH merges lists by their keys, where a plain one replaces them. */
  isStrategic?: boolean;
  /** Error statuses that are answers to the caller. */
  expect?: (status: Status) => boolean;
  timeoutMs?: number;
  /** Ends within its timeout whatever happens: it does not queue, and sits out neither a plugin nor a Retry-After. */
  immediate?: boolean;
  /** While true, it need not queue behind other calls of its kind. */
  isUrgent?: (() => boolean) | undefined;
}

export interface Status {
  code: number;
  message?: string;
  details?: { kind?: string; causes?: { reason?: string; field?: string }[] };
}

export type Reply<Body> = { ok: true; body: Body } | { ok: false; status: Status };

type Reader<Body> = (response: IncomingMessage) => Promise<Body>;

const READ_TIMEOUT_MS = 20 * SECOND_MS;
/** The API server gives a write 34 s, of which a dead admission webhook may take 30 before it is ignored. */
const WRITE_TIMEOUT_MS = 40 * SECOND_MS;
const MOST_TRIES = 10;
const LONGEST_RETRY_AFTER_MS = 60 * SECOND_MS;

function timeoutMsOf({ timeoutMs, method }: Call): number {
  return timeoutMs ?? (method === undefined ? READ_TIMEOUT_MS : WRITE_TIMEOUT_MS);
}

/** An admission webhook is for one verb on one resource, and sees no reads. */
function laneOf({ method, action }: Call): string {
  return method === undefined ? "reads" : action;
}

/** Admission control also answers 403, or a webhook 401, but of one object, and no role would mend it. */
function isAdmissionRefusal({ message = "", details }: Status): boolean {
  return (
    /admission webhook .* denied|AdmissionPolicy|exceeded quota/.test(message) ||
    !!details?.causes?.some(({ reason }) => reason === "NamespaceTerminating")
  );
}

/** The API server words every authorizer's denial so. It quotes the object's name, which can pass for any other refusal. */
function lacksPermission(status: Status): boolean {
  return status.code === 403 && / cannot \w+ resource "/.test(status.message ?? "") && !isAdmissionRefusal(status);
}

function kindOfStatus(status: Status): FailureKind {
  const { code } = status;
  if ((code === 401 || code === 403) && isAdmissionRefusal(status)) return "rejected";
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

async function jsonOf<Body>(response: IncomingMessage, mostBytes: number): Promise<Body | undefined> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of response) {
    bytes += chunk.length;
    if (bytes > mostBytes) return undefined;
    chunks.push(chunk);
  }
  return JSON.parse(Buffer.concat(chunks).toString());
}

function retryAfterMsOf({
  statusCode = 0,
  headers: { "retry-after": seconds = "" },
}: IncomingMessage): number | undefined {
  const isBusy = statusCode === 429 || statusCode >= 500;
  return isBusy && /^\d+$/.test(seconds) ? Math.min(Number(seconds) * SECOND_MS, LONGEST_RETRY_AFTER_MS) : undefined;
}

function requestOf(
  server: string,
  { path, method, query = {}, body, isStrategic }: Call,
  signal: AbortSignal,
): Request {
  const url = new URL(server + path);
  for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
  const payload = body && JSON.stringify(body);
  const patchType = isStrategic ? "application/strategic-merge-patch+json" : "application/merge-patch+json";
  const headers = {
    "User-Agent": "lastcall",
    Accept: "application/json",
    ...(payload && {
      "Content-Type": method === "PATCH" ? patchType : "application/json",
      "Content-Length": String(Buffer.byteLength(payload)),
    }),
  };
  return { url, method: method ?? "GET", headers, payload, signal };
}

/**
 * Calls to the API server. The client library's own open a TLS connection each, have no deadline, and spend longer
 * converting a list to its models than parsing it.
 */
export class Connection {
  readonly namespace: string;
  /** The API server's time, by which it and the controller stamp everything. Each reply corrects it. */
  readonly serverClock: ServerClock;
  readonly #server: string;
  readonly #observe: CallObserver;
  readonly #clock: Clock;
  readonly #lanes: Lanes;
  readonly #credentials: Credentials;
  readonly #transport: Transport;

  constructor(target: KubeTarget, observe: CallObserver, clock: Clock = systemClock) {
    this.namespace = target.namespace;
    this.#server = target.server;
    this.#observe = observe;
    this.#clock = clock;
    this.serverClock = new ServerClock(clock);
    this.#lanes = new Lanes(clock);
    this.#credentials = new Credentials(target, clock);
    this.#transport = new Transport(target);
  }

  call<Body>(call: Call): Promise<Reply<Body>> {
    return this.callUpTo(Infinity, call) as Promise<Reply<Body>>;
  }

  /** A longer body is left unread, and is undefined. */
  callUpTo<Body>(mostBytes: number, call: Call): Promise<Reply<Body | undefined>> {
    const run = (): Promise<Reply<Body | undefined>> =>
      this.stream(call, undefined, (response) => jsonOf<Body>(response, mostBytes));
    return call.immediate ? run() : this.#lanes.run(laneOf(call), run, call.isUrgent);
  }

  /** Undefined if there is no such object. */
  async get<Body>(call: Call): Promise<Body | undefined> {
    const reply = await this.call<Body>({ ...call, expect: ({ code }) => code === 404 });
    return reply.ok ? reply.body : undefined;
  }

  /** Sends the call again after a Retry-After, and once with new credentials after a 401. */
  async stream<Body>(call: Call, stop: AbortSignal | undefined, read: Reader<Body>): Promise<Reply<Body>> {
    const clock = this.#clock;
    const lastTryAtMs = clock.now() + timeoutMsOf(call);
    for (let tries = 1, hasRenewed = false; ; tries++) {
      const { reply, credential, retryAfterMs } = await this.#try(call, stop, read);
      if (reply.ok || (!lacksPermission(reply.status) && call.expect?.(reply.status))) {
        this.#observe("kubernetes", call.action);
        return reply;
      }
      const { code, message = `HTTP ${code}` } = reply.status;
      if (code === 401 && !hasRenewed && !isAdmissionRefusal(reply.status)) {
        this.#credentials.discard(credential);
        hasRenewed = true;
        continue;
      }
      const failure = this.#failure(call, kindOfStatus(reply.status), String(code), message);
      if (retryAfterMs === undefined || call.immediate) throw failure;
      // Also before giving up, so that the caller's own retry does not come early.
      await sleep(clock, retryAfterMs + jitterMs(clock, retryAfterMs), stop ?? new AbortController().signal);
      if (tries >= MOST_TRIES || clock.now() >= lastTryAtMs || stop?.aborted) throw failure;
    }
  }

  async #try<Body>(
    call: Call,
    stop: AbortSignal | undefined,
    read: Reader<Body>,
  ): Promise<{ reply: Reply<Body>; credential: Credential; retryAfterMs: number | undefined }> {
    const deadline = new AbortController();
    const startTimer = (): (() => void) => this.#clock.after(timeoutMsOf(call), () => deadline.abort());
    let cancelTimer = call.immediate ? startTimer() : undefined;
    let credential: Credential | undefined;
    try {
      const timedOut = once(deadline.signal, "abort").then(() => undefined);
      credential = await Promise.race([this.#credentials.current(), timedOut]);
      if (credential === undefined) throw deadline.signal.reason;
      cancelTimer ??= startTimer();
      const signal = stop ? AbortSignal.any([stop, deadline.signal]) : deadline.signal;
      const sentAtMs = this.#clock.now();
      const response = await this.#transport.send(requestOf(this.#server, call, signal), credential);
      const dateMs = Date.parse(response.headers.date ?? "");
      // A failure may be a proxy's, with a clock of its own.
      if (response.statusCode === 200) this.serverClock.observe({ dateMs, sentAtMs, receivedAtMs: this.#clock.now() });
      const code = response.statusCode ?? 0;
      const reply: Reply<Body> =
        code < 300
          ? { ok: true, body: await read(response) }
          : { ok: false, status: statusOf(code, await text(response)) };
      return { reply, credential, retryAfterMs: retryAfterMsOf(response) };
    } catch (error) {
      if (stop?.aborted) throw error;
      if (!deadline.signal.aborted) throw this.#failureToSend(call, error);
      const late = credential ? "the API server did not answer" : "the kubeconfig's credentials were not ready";
      throw this.#failure(call, "unreachable", "Timeout", `${late} in time`);
    } finally {
      cancelTimer?.();
    }
  }

  #failureToSend(call: Call, error: unknown): ApiError {
    if (error instanceof CredentialsError)
      return this.#failure(call, error.mayPass ? "unavailable" : "denied", "Credentials", error.message);
    const code = (error as NodeJS.ErrnoException).code ?? "Error";
    return this.#failure(call, /CERT|SSL|SIGNATURE/.test(code) ? "denied" : "unreachable", code, messageOf(error));
  }

  #failure({ action }: Call, kind: FailureKind, code: string, detail: string): ApiError {
    const failure = { service: "kubernetes", action, kind, code } as const;
    this.#observe("kubernetes", action, failure);
    return new ApiError(failure, detail);
  }
}
