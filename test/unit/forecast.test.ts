import { stripVTControlCharacters } from "node:util";
import { expect, test } from "vitest";
import { forecastLines } from "../../src/commands/render/forecast.ts";
import { quotaBars } from "../../src/core/forecast/quotas.ts";
import { slimPod } from "../../src/kube/pods.ts";
import { slimQuota } from "../../src/kube/quotas.ts";

const podWith = (container: object, spec = {}) =>
  slimPod({ metadata: {}, spec: { containers: [{ name: "main", ...container }], ...spec } });

test.for([
  [{ sleep: { seconds: 7 } }, 7000],
  [{ exec: { command: ["sleep", "15"] } }, 15_000],
  [{ exec: { command: ["/bin/sh", "-c", "sleep 20s; nginx -s quit"] } }, 20_000],
  [{ httpGet: { port: 80 } }, undefined],
])("the preStop hook %j sleeps for %s ms", ([preStop, sleepMs]) => {
  expect(podWith({ lifecycle: { preStop } }).preStopSleepMs).toBe(sleepMs);
});

const HIGH_ONLY = { matchExpressions: [{ scopeName: "PriorityClass", operator: "In", values: ["high"] }] };

test.for([
  ["room for both", { "requests.cpu": "3" }, { "requests.cpu": "2" }, {}, [undefined, undefined]],
  ["room for one", { "requests.cpu": "3" }, { "requests.cpu": "2400m" }, {}, [false, false]],
  ["no room", { "limits.memory": "4Gi" }, { "limits.memory": "3500Mi" }, {}, [true, true]],
  ["no room for one priority class", { pods: "2" }, { pods: "2" }, { scopeSelector: HIGH_ONLY }, [undefined, true]],
  ["no room for pods with a deadline", { pods: "0" }, {}, { scopes: ["Terminating"] }, [undefined, undefined]],
  ["no room for Services", { services: "1" }, { services: "1" }, {}, [undefined, undefined]],
] as const)("two copies under a quota with %s", ([, hard, used, spec, areRefused]) => {
  const resources = { requests: { cpu: "500m" }, limits: { memory: "1Gi" } };
  const extras = [{}, { priorityClassName: "high" }].map((own) => ({ pod: podWith({ resources }, own), count: 1 }));
  const quota = slimQuota({ metadata: { name: "q" }, spec, status: { hard, used } });

  const bars = quotaBars(extras, quota ? [quota] : []);

  expect(extras.map((extra) => bars.get(extra)?.isFull)).toEqual(areRefused);
});

test("the forecast for 500 apps fits on a screen, and counts the apps that it leaves out", () => {
  const apps = Array.from({ length: 500 }, (_, index) => ({
    ...{ namespace: "shop", kind: "Deployment", name: `app-${index}`, replicas: 4, pods: 4, nodes: 4, copies: 1 },
    keeps: index < 100 ? 3 : 4,
    because: null,
    waitsFor: index < 2 ? [{ blocker: "budget", prospect: "held", message: "its PDB allows nothing" }] : [],
  }));
  const estimate = { seconds: 1510, bottleneck: "AWS", reason: "each batch boots", excludesHolds: true };

  const text = stripVTControlCharacters(forecastLines(apps, estimate).join("\n"));

  expect(text.split("\n").length).toBeLessThan(25);
  expect(text).toMatch(/app-1 +4 +3 +1 +holds its node\n +budget: its PDB allows nothing/);
  expect(text).toContain("485 more apps (dips: 85, stays whole: 400)");
  expect(text).toContain("about 25m, and however long the holds last. The bottleneck is AWS's pace");
});
