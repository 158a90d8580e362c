import { expect, test } from "vitest";
import { Informer } from "../../src/cache/informer.ts";

test("a watch that keeps failing backs off, although its lists succeed", async () => {
  const stop = new AbortController();
  const pausesMs: number[] = [];
  const after = (delayMs: number, task: () => void) => {
    if (pausesMs.push(delayMs) === 5) stop.abort();
    setImmediate(task);
    return () => {};
  };
  const collection = { list: async () => ({ items: [], version: "1" }), watch: () => Promise.reject(new Error("429")) };
  const loop = { clock: { now: () => 0, after }, signal: stop.signal, report: () => {} };
  new Informer(collection, loop, { freshness: "cached", onChange: () => {} });
  await expect.poll(() => pausesMs).toEqual([500, 1000, 2000, 4000, 5000]);
});
