import { expect, test } from "vitest";
import { LeaseState } from "../../src/controller/leader/lease-state.ts";
import { CONTROLS } from "../../src/core/controls/controls.ts";
import { QUEUE_DELETION } from "../../src/core/enrolment/removal.ts";
import { LISTED_GROUPS } from "../../src/core/enrolment/wanted-hook.ts";
import { HISTORY, withEntries } from "../../src/core/history/history.ts";
import { REPLACEMENTS } from "../../src/core/replacement/record.ts";
import { BRAKES } from "../../src/core/verdict/brake.ts";
import { ROLLOUTS } from "../../src/core/verdict/rollout-record.ts";
import { SUSPENSIONS } from "../../src/core/verdict/suspension.ts";

const AT = '"2026-03-04T08:15:31.000Z"';

/** As stored. A later release has to read each of these whole. */
const VERSION_1 = [
  [
    CONTROLS,
    `{"v":1,"pauses":[{"instanceId":"i-1","node":"blue-1","at":${AT},"until":${AT},"reason":"why"},{"at":${AT}}],"releases":[{"instanceId":"i-2","at":${AT}}],"overrules":[{"group":"blue","at":${AT}}]}`,
  ],
  [
    BRAKES,
    `{"v":1,"brakes":[{"group":"green","holds":["blue"],"trial":"r-1","stage":"reverting","at":${AT},"builds":["0a1b2c3d"],"since":${AT},"until":${AT},"inPlace":true,"suspended":true,"workloads":[{"namespace":"shop","owner":{"kind":"ReplicaSet","name":"web-1","uid":"u"},"name":"Deployment shop/web","symptom":"never Ready"}]}]}`,
  ],
  [
    REPLACEMENTS,
    `{"v":1,"started":[{"instanceId":"i-1","group":"blue","cause":"repair","at":${AT}}],"passedOver":[{"instanceId":"i-2","cause":"age","reason":"a PDB","since":${AT}}]}`,
  ],
  [
    HISTORY,
    `{"v":1,"departures":[{"cause":"age","since":${AT},"podsMoved":2,"lowest":{"shop/web":[9,12]},"waitedSeconds":{"room":31},"exceptions":["operator"],"instanceId":"i-1","node":"blue-1","group":"blue","drainStartedAt":${AT},"endedAt":${AT},"replacement":"blue-4"}],"events":[{"at":${AT},"event":"Paused","group":"blue","node":"blue-1","text":"paused"}],"droppedUntil":${AT}}`,
  ],
  [
    HISTORY,
    `{"v":1,"departures":[],"events":[],"rollouts":[{"id":"r-1","cause":"cutover","groups":["green"],"holds":["blue"],"from":[{"configuration":"old"}],"to":[{"template":{"id":"lt-1","name":"green","version":"2"},"image":"ami-2"}],"at":${AT},"endedAt":${AT},"outcome":"stopped","awaited":"i-3","nodes":2,"podsMoved":7,"apps":{"Deployment shop/web":[2,4,3,12]},"omittedApps":1,"hasGaps":true,"exceptions":[{"exception":"operator","app":"Deployment shop/web","count":1,"nodes":["blue-1"]}],"actions":[{"at":${AT},"action":"release","count":1,"nodes":["blue-1"],"reason":"why"}]}]}`,
  ],
  [
    LISTED_GROUPS,
    `{"v":1,"groups":[{"name":"blue","createdAt":${AT},"timeoutSeconds":1800,"defaultResult":"ABANDON","deletedAt":${AT}}]}`,
  ],
  [
    ROLLOUTS,
    `{"v":1,"rollouts":[{"id":"r-1","cause":"rolling-update","group":"blue","holds":["blue"],"at":${AT},"builds":["0a1b2c3d"],"since":${AT},"inPlace":true,"from":[{"configuration":"old"}],"to":[{"template":{"id":"lt-1","name":"blue","version":"2"},"image":"ami-2","instanceType":"m5.large"}],"back":[{"configuration":"older"}],"verdict":"failed","failsToJoin":true,"passedAt":${AT},"endedAt":${AT},"late":["i-1"]}],"changes":[{"group":"blue","at":${AT},"back":[{"configuration":"old","types":["m5.large"]}],"left":[{"configuration":"new"}]}]}`,
  ],
  [SUSPENSIONS, '{"v":1,"suspensions":[{"group":"blue","reason":"local-data","instances":["i-1"]}]}'],
  [QUEUE_DELETION, `{"v":1,"at":${AT}}`],
] as const;

test.each(VERSION_1.map(([value, text]) => ({ key: value.key, value, text })))(
  "version 1 of $key is read whole, and text that is not it reads as empty",
  ({ key, value, text }) => {
    const read = (stored: string | undefined) => value.of({ annotations: stored ? { [key]: stored } : {} });

    expect(JSON.parse(value.write(read(text) as never))).toEqual(JSON.parse(text));
    expect(read("{not json")).toEqual(read(undefined));
  },
);

test("the Lease does not hold a value while a save that would replace it is on its way", () => {
  const lease = new LeaseState();
  const suspended = { v: 1, suspensions: [{ group: "blue", reason: "canary" }] };
  lease.observe({ annotations: { [SUSPENSIONS.key]: SUSPENSIONS.write(suspended) } });
  expect(lease.holds(SUSPENSIONS, suspended)).toBe(true);

  void lease.save(SUSPENSIONS, { v: 1, suspensions: [] });

  expect(lease.holds(SUSPENSIONS, suspended)).toBe(false);
});

test("the history stays within what a Lease holds, drops the oldest first, and says up to when", () => {
  const [left] = HISTORY.of({ annotations: { [HISTORY.key]: VERSION_1[3][1] } }).departures;
  const departures = Array.from({ length: 5000 }, (_, index) => ({
    ...left,
    instanceId: `i-${index}`,
    endedAt: index,
  }));

  const history = withEntries(HISTORY.of(undefined), { departures, events: [] });

  expect(HISTORY.write(history).length).toBeLessThan(256 * 1024);
  expect(history.departures.length).toBeGreaterThan(500);
  expect([history.droppedUntil, history.departures.at(-1).endedAt]).toEqual([history.departures[0].endedAt - 1, 4999]);
  expect(withEntries(history, { departures: departures.slice(-3), events: [] })).toEqual(history);
});
