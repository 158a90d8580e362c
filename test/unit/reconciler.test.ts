import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { Defect } from "../../src/runtime/defect.ts";
import { Reconciler } from "../../src/runtime/reconciler.ts";
import { VirtualClock } from "../lab/aws/clock.ts";

/** Times in `reconciled` and from `elapsedMs` count from the start. */
function setUp(reconcile: (key: string) => number | undefined = () => undefined) {
  const clock = new VirtualClock();
  const startMs = clock.now();
  const elapsedMs = () => clock.now() - startMs;
  const stop = new AbortController();
  const reconciled: [string, number][] = [];
  const errors: [string, unknown, number][] = [];
  const reconciler = new Reconciler<string>(
    { clock, signal: stop.signal },
    {
      reconcile(key) {
        reconciled.push([key, elapsedMs()]);
        return reconcile(key);
      },
      onError: (...error) => errors.push(error),
    },
  );
  async function advance(ms = 0) {
    for (let passedMs = 0; passedMs <= ms; passedMs += 50) {
      clock.advance(passedMs === 0 ? 0 : 50);
      await setImmediate();
      clock.advance();
    }
  }
  return { reconciler, clock, startMs, elapsedMs, stop, reconciled, errors, advance };
}

/** Key "a" names one task on every reconcile while `isWanted`, and stops wanting it once it succeeds. */
function setUpFailingTask(longestBackoffMs?: number) {
  const task = { isWanted: true, error: new Error("refused") as Error | undefined, startsMs: [] as number[] };
  const run = async () => {
    task.startsMs.push(rig.elapsedMs());
    if (task.error) throw task.error;
    task.isWanted = false;
  };
  const rig = setUp((key) => {
    if (task.isWanted) rig.reconciler.start(key, "call", run, { longestBackoffMs });
    return undefined;
  });
  rig.reconciler.enqueue("a");
  return { ...rig, task };
}

test("tasks that failed together are retried at different times, and none later than its backoff", async () => {
  const { reconciler, clock, elapsedMs, advance } = setUp((key) => void reconciler.start(key, "call", fail));
  const draws = [0, 0.8];
  Object.assign(clock, { random: () => draws.shift() ?? 0 });
  const startsMs: number[] = [];
  const fail = async () => {
    startsMs.push(elapsedMs());
    throw new Error("busy");
  };
  for (const key of ["a", "b"]) reconciler.enqueue(key);
  await advance(300);
  expect(startsMs).toEqual([0, 0, 200, 250]);
});

test("reconcile never runs inside the caller of enqueue", async () => {
  const { reconciler, reconciled, advance } = setUp();
  reconciler.enqueue("a");
  expect(reconciled).toEqual([]);
  await advance();
  expect(reconciled).toEqual([["a", 0]]);
});

test("requests for one key merge into the earliest, and other keys keep their own time", async () => {
  const { reconciler, reconciled, startMs, advance } = setUp();
  for (const delayMs of [300, 100, 200]) reconciler.enqueue("a", startMs + delayMs);
  reconciler.enqueue("b", startMs + 250);
  await advance(1000);
  expect(reconciled).toEqual([
    ["a", 100],
    ["b", 250],
  ]);
});

test("a key is reconciled again at the time that reconcile returns", async () => {
  const rig = setUp(() => (rig.elapsedMs() < 800 ? rig.clock.now() + 400 : undefined));
  rig.reconciler.enqueue("a");
  await rig.advance(2000);
  expect(rig.reconciled.map(([, atMs]) => atMs)).toEqual([0, 400, 800]);
});

test("nothing is reconciled after the signal aborts", async () => {
  const { reconciler, reconciled, startMs, stop, advance } = setUp();
  reconciler.enqueue("a", startMs + 100);
  stop.abort();
  reconciler.enqueue("b");
  await advance(200);
  expect(reconciled).toEqual([]);
});

test("a running task is not started twice, holds up no other, and its end reconciles its key", async () => {
  const { reconciler, reconciled, advance } = setUp();
  const slow = Promise.withResolvers<void>();
  const started: string[] = [];
  const start = (key: string, name: string) =>
    reconciler.start(key, name, () => {
      started.push(`${key} ${name}`);
      return key === "a" && name === "evict" ? slow.promise : new Promise(() => undefined);
    });
  start("a", "evict");
  reconciler.forget("a");
  start("a", "evict");
  start("a", "patch");
  start("b", "evict");
  await advance(100);
  expect(started).toEqual(["a evict", "a patch", "b evict"]);
  expect(reconciler.isRunning("a", "evict")).toBe(true);

  slow.resolve();
  await advance();
  expect(reconciler.isRunning("a", "evict")).toBe(false);
  expect(reconciled).toEqual([["a", 100]]);
});

test.each([
  { longestBackoffMs: undefined, startsMs: [0, 250, 750, 1750] },
  { longestBackoffMs: 500, startsMs: [0, 250, 750, 1250, 1750] },
])("a failing task backs off by doubling, with a cap of $longestBackoffMs", async ({ longestBackoffMs, startsMs }) => {
  const { task, errors, advance } = setUpFailingTask(longestBackoffMs);
  await advance(2000);
  expect(task.startsMs).toEqual(startsMs);
  expect(errors).toEqual(startsMs.map((_, index) => ["a", task.error, index + 1]));
});

test("a failed task that is no longer named is not retried", async () => {
  const { task, advance } = setUpFailingTask();
  await advance();
  task.isWanted = false;
  await advance(1000);
  expect(task.startsMs).toEqual([0]);
});

test("a task's error is kept until it succeeds", async () => {
  const { reconciler, task, advance } = setUpFailingTask();
  await advance();
  expect(reconciler.errorOf("a", "call")).toBe(task.error);
  task.error = undefined;
  await advance(250);
  expect(reconciler.errorOf("a", "call")).toBeUndefined();
});

test("a forgotten key starts again with no backoff and no failures", async () => {
  const { reconciler, task, errors, advance } = setUpFailingTask();
  await advance(800);
  reconciler.forget("a");
  reconciler.enqueue("a");
  await advance();
  expect(task.startsMs).toEqual([0, 250, 750, 800]);
  expect(errors.map(([, , failures]) => failures)).toEqual([1, 2, 3, 1]);
});

test.each([
  { byMs: 900, retriedAtMs: 900 },
  { byMs: 5000, retriedAtMs: 1750 },
])("retryBy $byMs retries at $retriedAtMs, and keeps the count of failures", async ({ byMs, retriedAtMs }) => {
  const { reconciler, task, errors, startMs, advance } = setUpFailingTask();
  await advance(800);
  reconciler.retryBy("a", "call", startMs + byMs);
  await advance(1000);
  expect(task.startsMs).toEqual([0, 250, 750, retriedAtMs]);
  expect(errors.map(([, , failures]) => failures)).toEqual([1, 2, 3, 4]);
});

test("a key whose reconcile throws is reported and tried again, and the other keys go on", async () => {
  const { reconciler, advance, reconciled, errors } = setUp((key) => (key === "odd" ? JSON.parse("{") : undefined));

  reconciler.enqueue("odd");
  reconciler.enqueue("sound");
  await advance(800);

  expect(reconciled).toEqual([
    ["odd", 0],
    ["sound", 0],
    ["odd", 250],
    ["odd", 750],
  ]);
  expect(errors).toEqual([1, 2, 3].map((failures) => ["odd", expect.any(Defect), failures]));
});

/** Each key in `wanting` asks for one task, of which two may run at once. */
function setUpTurns(...keys: string[]) {
  const wanting = new Set(keys);
  const ends = new Map<string, () => void>();
  const rig = setUp((key) => {
    const task = () => new Promise<void>((resolve) => ends.set(key, resolve)).then(() => wanting.delete(key));
    if (wanting.has(key)) rig.reconciler.start(key, "patch", task, { mostAtOnce: key === "urgent" ? Infinity : 2 });
    return undefined;
  });
  for (const key of keys) rig.reconciler.enqueue(key);
  const end = (key: string) => {
    ends.get(key)();
    return rig.advance(50);
  };
  return { ...rig, wanting, end, started: () => [...ends.keys()].join(" ") };
}

test("keys take turns at a limited task in the order in which they first asked, and an unlimited one skips the line", async () => {
  const { reconciler, advance, end, started } = setUpTurns("a", "b", "c", "d", "urgent");
  await advance();
  expect(started()).toBe("a b urgent");

  reconciler.enqueue("d");
  reconciler.enqueue("c");
  await end("b");

  expect(started()).toBe("a b urgent c");
});

test("a key that no longer wants its turn passes it on", async () => {
  const { advance, wanting, end, started } = setUpTurns("a", "b", "c", "d");
  await advance();
  wanting.delete("c");

  await end("a");

  expect(started()).toBe("a b d");
});
