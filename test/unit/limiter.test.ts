import { expect, test } from "vitest";
import { Limiter } from "../../src/aws/limiter.ts";

test("a read is not kept waiting behind a hundred heartbeats", async () => {
  const limiter = new Limiter();
  const order: string[] = [];
  const call = (name: string) => async () => {
    order.push(name);
    await new Promise(setImmediate);
  };
  const beats = Array.from({ length: 100 }, () => limiter.runFirst(call("beat")));
  await Promise.all([...beats, limiter.run(call("read"))]);
  expect(order.indexOf("read")).toBeLessThan(10);
});

test("a heartbeat goes ahead of the reads that are already waiting", async () => {
  const limiter = new Limiter();
  const order: string[] = [];
  const call = (name: string) => async () => void order.push(name);
  const reads = Array.from({ length: 100 }, () => limiter.run(call("read")));
  await Promise.all([...reads, limiter.runFirst(call("beat"))]);
  expect(order.indexOf("beat")).toBeLessThan(10);
});

test("heartbeats go ahead of completions, but never shut them out", async () => {
  const limiter = new Limiter();
  const order: string[] = [];
  const call = (name: string) => async () => {
    order.push(name);
    await new Promise(setImmediate);
  };
  const beats = Array.from({ length: 80 }, () => limiter.runFirst(call("beat"), true));
  const completions = Array.from({ length: 80 }, () => limiter.runFirst(call("completion")));
  await Promise.all([...beats, ...completions]);
  expect(order.indexOf("completion")).toBeLessThan(10);
  expect(order.lastIndexOf("beat")).toBeLessThan(110);
});
