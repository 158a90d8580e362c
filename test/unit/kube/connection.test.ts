import type { ServerResponse } from "node:http";
import { expect, test } from "vitest";
import type { NodeView, PodView } from "../../../src/core/model/cluster.ts";
import { kubeCluster } from "../../../src/kube/cluster.ts";
import type { Clock } from "../../../src/runtime/clock.ts";
import { VirtualClock } from "../../lab/aws/clock.ts";
import { until } from "../../lab/support/until.ts";
import { answer, GET_NODE, startApiServer } from "./api-server.ts";

const podNamed = (name: string) => ({ namespace: "shop", name, uid: name }) as PodView;
const NODE = { name: "spot", version: "1" } as NodeView;
const LEASE = { holder: "me", renewedAtMs: 0, durationMs: 15_000 };

/** Evictions of pods called `hung-…` get no answer until the test gives one. */
async function withHungEvictions(count: number) {
  const api = await startApiServer();
  const clock = new VirtualClock();
  const hung: ServerResponse[] = [];
  api.respond = ({ url = "" }, response) => (/hung-\d+\/eviction/.test(url) ? hung.push(response) : answer(response));
  const cluster = kubeCluster(api.connect({ token: "t" }, { clock }));
  const evictions = Array.from({ length: count }, (_, n) => cluster.evict(podNamed(`hung-${n}`)).catch(String));
  await until(() => hung.length === Math.min(count, 16));
  return { api, clock, cluster, hung, evictions };
}

test("cordons, reads, deletions and the Lease do not queue behind hung evictions", async () => {
  const { cluster, hung } = await withHungEvictions(120);

  await cluster.patchNode(NODE, { cordoned: true });
  await cluster.node("spot");
  await cluster.deletePod(podNamed("web"));
  await cluster.writeLease(LEASE, undefined);

  expect(hung).toHaveLength(16);
});

test.for([
  ['pods "web" is forbidden: User "lastcall" cannot patch resource "pods"', "denied"],
  ['admission webhook "policy.example" denied the request: no', "rejected"],
  ["pods \"web\" is forbidden: ValidatingAdmissionPolicy 'a' with binding 'b' denied request: no", "rejected"],
])("a 403 that says %s is %s", async ([message, kind]) => {
  const api = await startApiServer();
  api.respond = (_, response) => response.writeHead(403).end(JSON.stringify({ message }));

  await expect(api.connect({ token: "t" }).call(GET_NODE)).rejects.toMatchObject({ failure: { kind } });
});

test("an urgent eviction does not queue behind hung ones", async () => {
  const { cluster, hung } = await withHungEvictions(120);

  expect(await cluster.evict(podNamed("web"), () => true)).toEqual({ kind: "accepted" });
  expect(hung).toHaveLength(16);
});

test("an eviction that becomes urgent while it queues goes ahead, and is sent only once", async () => {
  const { api, clock, cluster, hung, evictions } = await withHungEvictions(16);
  let isUrgent = false;
  const eviction = cluster.evict(podNamed("web"), () => isUrgent);
  clock.advance(5000);

  isUrgent = true;
  clock.advance(1000);
  expect(await eviction).toEqual({ kind: "accepted" });

  for (const response of hung) answer(response);
  await Promise.all([...evictions, cluster.evict(podNamed("last"))]);
  expect(api.requests.filter(({ url }) => url?.includes("/web/"))).toHaveLength(1);
});

test("a write outlasts the 34 s that the API server gives its webhooks, but does not wait for ever", async () => {
  const { clock, hung, evictions } = await withHungEvictions(2);

  clock.advance(35_000);
  answer(hung[0]);
  expect(await Promise.race(evictions)).toEqual({ kind: "accepted" });

  clock.advance(5000);
  expect(await Promise.all(evictions)).toContainEqual(expect.stringContaining("did not answer in time"));
});

/** Notes when each request came. The clock skips waits, which jitter makes uneven, and never reaches a deadline. */
async function withBusyServer(codes: number[], retryAfter: string, body: object = {}) {
  const api = await startApiServer();
  let nowMs = 0;
  const clock: Clock = {
    now: () => nowMs,
    random: () => 0.5,
    after(delayMs, task) {
      const isWait = delayMs % 1000 !== 0;
      const skip = () => {
        nowMs += delayMs;
        task();
      };
      const timer = isWait ? setImmediate(skip) : undefined;
      return () => clearImmediate(timer);
    },
  };
  const sentAtMs: number[] = [];
  api.respond = (_, response) => {
    sentAtMs.push(nowMs);
    answer(response, codes.shift() ?? 200, { "Retry-After": retryAfter }, body);
  };
  return { connection: api.connect({ token: "t" }, { clock }), sentAtMs, clock };
}

test("a call is sent again after the wait in Retry-After, and a little more", async () => {
  const { connection, sentAtMs } = await withBusyServer([429, 503], "2");

  expect(await connection.call(GET_NODE)).toMatchObject({ ok: true });
  expect(sentAtMs).toEqual([0, 2250, 4500]);
});

test("a server that stays busy fails the call, but only after its last wait, so that no retry comes early", async () => {
  const { connection, sentAtMs, clock } = await withBusyServer(Array(99).fill(429), "7");

  await expect(connection.call(GET_NODE)).rejects.toMatchObject({ failure: { kind: "throttled" } });
  expect([...sentAtMs, clock.now()]).toEqual([0, 7875, 15_750, 23_625]);
});

test("Retry-After delays neither a PDB's answer nor the election", async () => {
  const details = { causes: [{ reason: "DisruptionBudget" }] };
  const { connection, sentAtMs, clock } = await withBusyServer([429, 429], "10", { details });
  const cluster = kubeCluster(connection);

  expect(await cluster.evict(podNamed("web"))).toEqual({ kind: "budget" });
  await expect(cluster.readLease()).rejects.toMatchObject({ failure: { kind: "throttled" } });
  expect([...sentAtMs, clock.now()]).toEqual([0, 0, 0]);
});

test.for([
  [403, "1"],
  [429, "soon"],
] as const)("status %i with Retry-After %j is not sent again", async ([code, retryAfter]) => {
  const { connection, sentAtMs } = await withBusyServer([code], retryAfter);

  await expect(connection.call(GET_NODE)).rejects.toThrow(`status ${code}`);
  expect(sentAtMs).toEqual([0]);
});

test("the time is the API server's, by the Date of its replies and not of a proxy's errors", async () => {
  const api = await startApiServer();
  const clock = new VirtualClock();
  const connection = api.connect({ token: "t" }, { clock });
  const replyAt = (code: number, aheadMs: number) => {
    api.respond = (_, response) => answer(response, code, { Date: new Date(clock.now() + aheadMs).toUTCString() });
    return connection.call(GET_NODE).catch(String);
  };

  await replyAt(200, -180_000);
  await replyAt(502, 600_000);

  expect(connection.serverClock.now()).toBe(clock.now() - 180_000);
});

test.for([
  [100, ["cache"]],
  [9000, ["cache", "page 0", "page 1", "page 2"]],
] as const)("a list of %i kB from the API server's cache is read as %j", async ([kilobytes, expected]) => {
  const api = await startApiServer();
  const annotations = { filler: "x".repeat((1000 * kilobytes) / 3) };
  const pods = ["a", "b", "c"].map((name) => ({ metadata: { name, uid: name, annotations } }));
  const reads: string[] = [];
  api.respond = ({ url = "" }, response) => {
    const query = new URL(url, "https://server").searchParams;
    const [isCached, page] = [query.get("resourceVersion") === "0", Number(query.get("continue"))];
    reads.push(isCached ? "cache" : `page ${page}`);
    const metadata = { resourceVersion: "7", continue: isCached || page === 2 ? "" : String(page + 1) };
    response.end(JSON.stringify({ metadata, items: isCached ? pods : [pods[page]] }));
  };
  const collection = kubeCluster(api.connect({ token: "t" })).pods({ on: "labels", namespace: "shop", selector: [] });

  const { items, version } = await collection.list("cached");

  expect([items.map(({ name }) => name), version]).toEqual([["a", "b", "c"], "7"]);
  expect(reads).toEqual(expected);
});
