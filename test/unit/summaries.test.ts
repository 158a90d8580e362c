import { expect, test } from "vitest";
import { appNames } from "../../src/commands/cli/values.ts";
import { filtered } from "../../src/core/history/filter.ts";
import { HISTORY, withEntries } from "../../src/core/history/history.ts";
import { newSummary } from "../../src/core/history/outcome.ts";
import { withException } from "../../src/core/history/summary.ts";

const LEASE_BYTES = 256 * 1024;
const EMPTY = HISTORY.of(undefined);
const summary = (at: number, changes = {}) => ({
  ...newSummary({ id: `r-${at}`, cause: "refresh", at } as never),
  ...{ endedAt: at + 1, outcome: "succeeded", groups: ["Blue"], holds: ["Blue"], ...changes },
});
const departure = (endedAt: number, changes = {}) => ({
  ...{ instanceId: `i-${endedAt}`, node: `ip-10-0-0-${endedAt}.eu-west-2.compute.internal`, group: "Blue", endedAt },
  ...{ cause: "refresh", since: 0, podsMoved: 12, lowest: { "shop/web": [3, 4] }, waitedSeconds: {}, exceptions: [] },
  ...changes,
});
const manyApps = (count: number) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`Deployment team-${index}/checkout`, [3, 4, 3, 0]]));

test("after 5,000 nodes and 10,000 apps, the summary is there within the Lease's limit, with its worst apps", () => {
  const apps = { ...manyApps(10_000), "StatefulSet shop/db": [1, 3, 2, 40.2] };
  let exceptions = [];
  for (let index = 0; index < 5000; index++)
    exceptions = withException(exceptions, {
      exception: "spot",
      app: `Deployment team-${index}/a`,
      node: `n-${index}`,
    });
  const departures = Array.from({ length: 5000 }, (_, index) => departure(index));

  const added = { departures, events: [], rollouts: [summary(0, { nodes: 5000, apps, exceptions })] };
  const text = HISTORY.write(withEntries(EMPTY, added));

  expect(Buffer.byteLength(text)).toBeLessThan(LEASE_BYTES);
  const { rollouts, departures: kept, droppedUntil } = HISTORY.of({ annotations: { [HISTORY.key]: text } });
  const [{ nodes, apps: listed, omittedApps, exceptions: counted }] = rollouts;
  expect([nodes, listed["StatefulSet shop/db"]]).toEqual([5000, [1, 3, 2, 41]]);
  expect(Object.keys(listed).length + omittedApps).toBe(10_001);
  expect(counted.reduce((sum, { count }) => sum + count, 0)).toBe(5000);
  expect([droppedUntil > 0, kept.length > 100]).toEqual([true, true]);
});

test("earlier summaries give up their apps before any of them goes, and the latest stays whole", () => {
  let history = EMPTY;
  for (let at = 0; at < 120; at++)
    history = withEntries(history, { departures: [], events: [], rollouts: [summary(at, { apps: manyApps(500) })] });

  const counts = history.rollouts.map(({ apps, omittedApps = 0 }) => [Object.keys(apps).length, omittedApps]);
  expect([counts.length, counts[0], counts.at(-1)]).toEqual([100, [10, 490], [500, 0]]);
  expect(Buffer.byteLength(HISTORY.write(history))).toBeLessThan(LEASE_BYTES);
});

const RECORD = {
  ...EMPTY,
  rollouts: [
    summary(1, { apps: { "Deployment shop/web": [3, 4, 3, 0], "StatefulSet shop/db": [2, 3, 2, 0] } }),
    summary(2, { groups: ["green"], holds: ["green"], apps: { "Deployment blog/web": [1, 1, 1, 0] } }),
  ],
  departures: [departure(1), departure(2, { group: "green", lowest: { "blog/web": [1, 1] } })],
};
const shown = (filter: object) => {
  const { rollouts, departures } = filtered(RECORD, { fromMs: 0, apps: undefined, groups: undefined, ...filter });
  return [rollouts.flatMap(({ apps }) => Object.keys(apps)), departures.map(({ instanceId }) => instanceId)];
};

test.for([
  "shop/web",
  " Shop / Web ",
  "Deployment shop/web",
  "deploy/shop/web",
  "deployments.apps shop/web",
  "shop/web,",
])("--app %j finds the app in summaries and in nodes' entries", (typed) =>
  expect(shown({ apps: appNames(typed) })).toEqual([["Deployment shop/web"], ["i-1"]]),
);

test.for(["web", "deployment/web"])("--app %j finds that name in every namespace", (typed) => {
  expect(shown({ apps: appNames(typed) })).toEqual([
    ["Deployment shop/web", "Deployment blog/web"],
    ["i-1", "i-2"],
  ]);
});

test("--app finds no app of another name or namespace, and refuses what can name none", () => {
  for (const typed of ["we", "other/web"]) expect(shown({ apps: appNames(typed) })).toEqual([[], []]);
  for (const typed of ["", "a/b/c/d", "web*"]) expect(() => appNames(typed)).toThrow(/NAMESPACE\/NAME/);
});

test("a history that has dropped nothing says so, as does one whose losses are older than --since", () => {
  const droppedUntil = (history: object, fromMs: number) => filtered(history, { fromMs } as never).droppedUntil;
  const cut = { ...RECORD, droppedUntil: 5 };
  expect([droppedUntil(RECORD, -Infinity), droppedUntil(cut, 6), droppedUntil(cut, -Infinity)]).toEqual([
    undefined,
    undefined,
    5,
  ]);
});

test("--group takes any letter case", () => {
  expect(shown({ groups: ["GREEN"] })).toEqual([["Deployment blog/web"], ["i-2"]]);
});
