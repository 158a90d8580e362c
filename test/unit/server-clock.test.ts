import * as fc from "fast-check";
import { expect, test } from "vitest";
import { ServerClock } from "../../src/runtime/server-clock.ts";

const calls = fc.array(fc.record({ gapMs: fc.nat(3000), outMs: fc.nat(50), backMs: fc.nat(50) }), { minLength: 1 });

function errorsAfter(skewMs: number, each: { gapMs: number; outMs: number; backMs: number }[]) {
  let serverMs = Date.UTC(2026, 0, 15);
  const clock = new ServerClock({ now: () => serverMs + skewMs, after: () => () => {} });
  return each.map(({ gapMs, outMs, backMs }) => {
    serverMs += gapMs;
    const sentAtMs = serverMs + skewMs;
    const dateMs = Math.floor((serverMs + outMs) / 1000) * 1000;
    serverMs += outMs + backMs;
    clock.observe({ dateMs, sentAtMs, receivedAtMs: serverMs + skewMs });
    return clock.now() - serverMs;
  });
}

test("a clock that agrees with the server's is never adjusted", async () => {
  const property = fc.property(calls, (each) => errorsAfter(0, each).every((errorMs) => errorMs === 0));

  await fc.assert(property, { seed: 1 });
});

test("whatever the skew, one reply brings the time to at most 2.6 s behind and 1.1 s ahead", async () => {
  const property = fc.property(fc.integer(), calls, (skewMs, each) =>
    errorsAfter(skewMs, each).every((errorMs) => errorMs >= -2600 && errorMs <= 1100),
  );

  await fc.assert(property, { seed: 1 });
});

test.for([180_000, -180_000, 1500])("with a skew of %i ms, no lead lasts, and no wait is cut short", (skewMs) => {
  const errorsMs = errorsAfter(skewMs, Array(30).fill({ gapMs: 2011, outMs: 10, backMs: 10 }));

  expect(errorsMs).toEqual(errorsMs.toSorted((a, b) => b - a));
  expect(errorsMs.at(-1)).toBeLessThan(100);
});
