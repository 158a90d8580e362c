import * as fc from "fast-check";
import { expect, test } from "vitest";
import { opensAtMs, parseFreezes, parseWindows } from "../../src/core/replacement/calendar.ts";
import { defaultsOf } from "../../src/core/replacement/rules.ts";

const opensAt = (windows: string, from: string, freezes = "") =>
  new Date(
    opensAtMs(
      { windows: windows ? parseWindows(windows) : [], freezes: freezes ? parseFreezes(freezes) : [] },
      Date.parse(from),
    ),
  )
    .toISOString()
    .replace(":00.000", "");

const NIGHTS = "Mon-Thu 22:00-04:00 Europe/Berlin";

test.each([
  ["before it opens", NIGHTS, "2026-01-12T12:00Z", "2026-01-12T21:00Z"],
  ["inside it, past midnight on a day that it does not name", NIGHTS, "2026-01-16T02:59Z", "2026-01-16T02:59Z"],
  ["as it closes for the week", NIGHTS, "2026-01-16T03:00Z", "2026-01-19T21:00Z"],
  ["in summer", NIGHTS, "2026-07-13T12:00Z", "2026-07-13T20:00Z"],
  ["with days that wrap round the week", "Fri-Mon 09:00-10:00", "2026-01-13T12:00Z", "2026-01-16T09:00Z"],
  [
    "with the nearer of two",
    "Sat,Sun 00:00-24:00, Tue 05:00-06:00 Asia/Kolkata",
    "2026-01-12T12:00Z",
    "2026-01-12T23:30Z",
  ],
  ["when the clocks go forward inside it", "Sat 22:00-04:00 Europe/Berlin", "2026-03-29T01:59Z", "2026-03-29T01:59Z"],
  ["an hour sooner that night", "Sat 22:00-04:00 Europe/Berlin", "2026-03-29T02:00Z", "2026-04-04T20:00Z"],
  ["when the clocks skip it whole", "Sun 02:00-03:00 Europe/Berlin", "2026-03-28T12:00Z", "2026-04-05T00:00Z"],
  ["when the clocks go back inside it", "Sat 22:00-04:00 Europe/Berlin", "2026-10-25T02:59Z", "2026-10-25T02:59Z"],
  ["an hour later that night", "Sat 22:00-04:00 Europe/Berlin", "2026-10-25T03:00Z", "2026-10-31T21:00Z"],
  ["at the first of two 02:30s", "Sun 02:30-05:00 Europe/Berlin", "2026-10-24T12:00Z", "2026-10-25T00:30Z"],
])("a window opens by the clock on the wall: %s", (_, windows, from, expected) => {
  expect(opensAt(windows, from)).toBe(expected);
});

test("a freeze includes its last day, in the zone of the first window", () => {
  const freeze = "2026-12-20..2027-01-04";
  expect(opensAt("", "2026-12-19T23:59Z", freeze)).toBe("2026-12-19T23:59Z");
  expect(opensAt("", "2026-12-20T00:00Z", `${freeze},2027-01-05`)).toBe("2027-01-06T00:00Z");
  expect(opensAt(NIGHTS, "2026-12-21T12:00Z", freeze)).toBe("2027-01-04T23:00Z");
});

test.each([
  "mon-thu 22:00-04:00 europe/berlin",
  "  Monday - Thursday   22:00 – 4:00  Europe/Berlin ",
  "Mon, Tues,Wed Thurs 22:00-04:00 Europe/Berlin;",
])("%j is the same window as its clean form", (text) => {
  for (const day of [12, 14, 16, 17])
    expect(opensAt(text, `2026-01-${day}T12:00Z`)).toBe(opensAt(NIGHTS, `2026-01-${day}T12:00Z`));
});

test.each([
  "",
  "nightly",
  "22-04",
  "Mon 25:00-26:00",
  "Mon 22:00-22:00",
  "Mo 22:00-04:00",
  "Mon- 22:00-04:00",
  "22:00-04:00 CET",
  "22:00-04:00 Mars/Olympus",
  "0 22 * * 1-4",
  "Mon-Fri 9:00-5:00 UTC",
])("the window %j is refused, with an example", (text) => {
  expect(() => parseWindows(text)).toThrow(`as in "${NIGHTS}"`);
});

test.each(["", "2026-12-20-2027-01-04", "2027-01-04..2026-12-20", "2026-02-30", "20.12.2026"])(
  "the freeze %j is refused, with an example",
  (text) => {
    expect(() => parseFreezes(text)).toThrow("as in 2026-12-20..2027-01-04");
  },
);

test("the next opening is never in the past, and is itself open", () => {
  const zones = fc.constantFrom("Europe/Berlin", "America/Santiago", "Australia/Lord_Howe", "UTC");
  const time = fc
    .nat(47)
    .map((halves) => `${String(Math.floor(halves / 2)).padStart(2, "0")}:${halves % 2 ? "30" : "00"}`);
  const moment = fc.integer({ min: Date.UTC(2026, 0), max: Date.UTC(2027, 0) });
  const property = fc.property(time, time, zones, moment, (from, to, zone, nowMs) => {
    fc.pre(from !== to);
    const calendar = {
      windows: parseWindows(`Sat-Sun ${from}-${to} ${zone}`),
      freezes: parseFreezes("2026-06-01..2026-07-15"),
    };
    const atMs = opensAtMs(calendar, nowMs);
    expect([atMs >= nowMs, opensAtMs(calendar, atMs)]).toEqual([true, atMs]);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test("a window that an earlier controller left on its Lease is read as that controller obeys it", () => {
  const { windows } = defaultsOf({ replacement: { windows: ["Sat 9:00-5:00 Europe/Berlin"] } });

  expect(windows).toMatchObject([{ opensAtMinute: 9 * 60, closesAtMinute: 29 * 60 }]);
});
