import { expect, test } from "vitest";
import { installationFindings } from "../../src/core/checks/controls.ts";
import { CONTROLS, NO_CONTROLS, pausedUntilMs, withoutExpired } from "../../src/core/controls/controls.ts";
import { unreadableOn, withUnreadableSetAside } from "../../src/core/controls/unreadable.ts";

const leaseWith = (annotations: object) => ({ version: "1", renewedAtMs: 5000, annotations }) as never;

test("an unreadable brake joins the pauses that there are, and a second reading changes nothing", () => {
  const pauses = [
    { instanceId: "i-1", at: 1 },
    { at: 2, until: 9000, reason: "failover" },
  ];
  const stored = { [CONTROLS.key]: CONTROLS.write({ ...NO_CONTROLS, pauses }), "lastcall/brakes": "[]" };

  const lease = withUnreadableSetAside(leaseWith(stored));

  expect(CONTROLS.of(lease).pauses).toEqual([
    pauses[0],
    { at: 2, reason: expect.stringMatching(/lastcall\/brakes cannot be read \(it is not a JSON object\).*failover$/) },
  ]);
  expect(unreadableOn(lease)).toEqual({ "lastcall/brakes": "[]" });
  expect(withUnreadableSetAside(lease)).toBe(lease);
});

test("the end of the whole cluster's pause is remembered, however many nodes' pauses have ended since", () => {
  const ofNodes = Array.from({ length: 300 }, (_, n) => ({ instanceId: `i-${n}`, at: 1, until: 200 + n }));

  const kept = withoutExpired({ ...NO_CONTROLS, pauses: [{ at: 1, until: 100 }, ...ofNodes] }, 1000);

  expect([kept.pauses.length, pausedUntilMs(kept), pausedUntilMs(kept, "i-299")]).toEqual([201, 100, 499]);
});

test("settings that a later controller stored are not taken for no windows at all", () => {
  expect(installationFindings(leaseWith({}))).toEqual([]);
  expect(installationFindings(leaseWith({ "lastcall/installation": '{"v":2}' }))).toMatchObject([
    { severity: "blocker", code: "outside-window", text: expect.stringContaining("a later release") },
  ]);
});
