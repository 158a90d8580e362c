// Usage: client.ts '[{"name":...,"url":...,"timeoutMs":...}]'
// Sends each target a steady stream of requests on new connections, and another on kept-alive ones. It never retries,
// and never waits for one answer before the next request. On SIGTERM it lets those under way end, and prints the tally.
import { once } from "node:events";
import { Agent, request } from "node:http";
import { text } from "node:stream/consumers";

export type Target = { name: string; url: string; timeoutMs: number };
export type Failure = { sentAtMs: number; cause: string };
export type Stream = { name: string; connections: "new" | "kept-alive"; sent: number; failures: Failure[] };

const REQUEST_INTERVAL_MS = 100;

async function post({ url, timeoutMs }: Target, agent: Agent) {
  const outgoing = request(url, { method: "POST", agent, signal: AbortSignal.timeout(timeoutMs) });
  let hasConnected = false;
  outgoing.once("finish", () => {
    hasConnected = true;
  });
  const [response] = await once(outgoing.end("x"), "response").catch((error) => {
    throw error.code === "ABORT_ERR" && !hasConnected ? new Error("connect timeout") : error;
  });
  outgoing.on("error", () => {});
  if ((await text(response)) !== "ok") throw new Error(`status ${response.statusCode}`);
}

const underWay = new Set<Promise<unknown>>();
const timers: NodeJS.Timeout[] = [];

function flow(target: Target, connections: Stream["connections"]): Stream {
  const stream: Stream = { name: target.name, connections, sent: 0, failures: [] };
  const agent = new Agent({ keepAlive: connections === "kept-alive", scheduling: "fifo" });
  const send = () => {
    const sentAtMs = Date.now();
    stream.sent++;
    const answered: Promise<unknown> = post(target, agent)
      .catch(({ code, message }) =>
        stream.failures.push({ sentAtMs, cause: code === "ABORT_ERR" ? "timeout" : (code ?? message) }),
      )
      .finally(() => underWay.delete(answered));
    underWay.add(answered);
  };
  timers.push(setInterval(send, REQUEST_INTERVAL_MS));
  return stream;
}

const targets: Target[] = JSON.parse(process.argv[2]);
const streams = targets.flatMap((target) => [flow(target, "new"), flow(target, "kept-alive")]);
const stopped = once(process, "SIGTERM");
console.error("sending");
await stopped;
for (const timer of timers) clearInterval(timer);
await Promise.all(underWay);
process.stdout.write(JSON.stringify(streams), () => process.exit(0));
