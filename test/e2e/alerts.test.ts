import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { Metrics } from "../../src/controller/telemetry/metrics.ts";
import { BLOCKER_KINDS, isRoutine } from "../../src/core/model/blockers.ts";
import { ofKind, renderChart } from "../lab/chart.ts";
import { scratchFolder } from "../lab/support/child.ts";
import { needs, output } from "./support/programs.ts";

const on = { enabled: true };
const objects = await renderChart({ serviceMonitor: on, prometheusRule: on, grafanaDashboard: on }, "ops");
const { groups } = ofKind(objects, "PrometheusRule").spec;
const alerts = groups.flatMap(({ rules }) => rules);
const dashboard = JSON.parse(ofKind(objects, "ConfigMap").data["lastcall.json"]);
const panelQueries = dashboard.panels.flatMap(({ targets }) => targets.map(({ expr }) => expr));
const cases = parse(readFileSync(new URL("alert-cases.yaml", import.meta.url), "utf8")).tests;

/** The label sets of every series that the controller serves, by metric. */
async function servedSeries() {
  const metrics = new Metrics();
  metrics.observeCall("aws", "a", { service: "aws", action: "a", kind: "denied", code: "AccessDenied" });
  const departures = [{ phase: "evict", blockers: [{ kind: "room", app: "a", advice: "b" }], deadlineAtMs: 1 }];
  const brakes = [{ group: "a", from: "b", to: "c", next: "d" }];
  await metrics.render(
    { role: "leader", openHooks: 0, unclaimedHooks: 0, unprotectedGroups: 0, launches: 0, departures, brakes },
    0,
  );
  const series = (await metrics.registry.getMetricsAsJSON()).flatMap(({ name, values }) =>
    values.map(({ metricName = name, labels }) => ({ name: metricName, labels })),
  );
  return Map.groupBy(series, ({ name }) => name);
}

test("promtool accepts the alerts and the dashboard's queries, and each alert fires when it should", async ({
  skip,
  onTestFinished,
}) => {
  needs("promtool", "prometheus", skip);
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const write = (name: string, content: object) => {
    writeFileSync(join(folder.path, name), stringify(content));
    return join(folder.path, name);
  };
  const rules = write("rules.yaml", { groups });
  const panels = panelQueries.map((expr, index) => ({
    record: `panel${index}`,
    expr: expr.replace("$__rate_interval", "5m"),
  }));
  const tests = cases.map(({ firing, texts = [], ...rest }) => ({
    ...rest,
    alert_rule_test: texts.map(({ at, alert, instances }) => {
      const rule = alerts.find((each) => each.alert === alert);
      return {
        alertname: alert,
        eval_time: at,
        exp_alerts: instances.map(({ labels, ...annotations }) => ({
          exp_labels: { ...rule.labels, namespace: "ops", ...labels },
          exp_annotations: { ...rule.annotations, ...annotations },
        })),
      };
    }),
    interval: "1m",
    promql_expr_test: Object.entries(firing).map(([time, names]) => ({
      expr: 'count by (alertname) (ALERTS{alertstate="firing"})',
      eval_time: time,
      exp_samples: names.map((name) => ({ labels: `{alertname="${name}"}`, value: 1 })),
    })),
  }));

  const checked = await output("promtool", [
    "check",
    "rules",
    rules,
    write("panels.yaml", { groups: [{ name: "panels", rules: panels }] }),
  ]);
  const tested = await output("promtool", ["test", "rules", write("tests.yaml", { rule_files: [rules], tests })]);

  expect(checked).toContain(`SUCCESS: ${alerts.length} rules found`);
  expect(tested).toContain("SUCCESS");
  const seenFiring = new Set(cases.flatMap(({ firing }) => Object.values(firing).flat()));
  expect(seenFiring).toEqual(new Set(alerts.map(({ alert }) => alert)));
});

test("the alerts and the dashboard use only metrics, labels and label values that exist", async () => {
  const served = await servedSeries();
  const variables = dashboard.templating.list.map(({ query }) => query).filter((query) => query.includes("("));

  for (const query of [...alerts.map(({ expr }) => expr), ...panelQueries, ...variables]) {
    const selectors = [...query.matchAll(/(lastcall_\w+|\w+(?=\{))(?:\{(.*?)\})?/g)];
    expect(selectors, query).not.toEqual([]);
    for (const [, name, matchers = ""] of selectors) {
      expect([...served.keys()], query).toContain(name);
      const known = (label: string) => served.get(name).flatMap(({ labels }) => labels[label] ?? []);
      // Prometheus adds the namespace.
      for (const [, label, values] of matchers.matchAll(/\b(?!namespace)(\w+)=~?"(.*?)"/g)) {
        expect(known(label), query).toEqual(expect.arrayContaining(values.split("|")));
      }
    }
    const labels = selectors.flatMap(([, name]) => served.get(name).flatMap((series) => Object.keys(series.labels)));
    for (const [, grouping] of query.matchAll(/by \((.*?)\)/g)) {
      expect(["namespace", ...labels], query).toEqual(expect.arrayContaining(grouping.split(", ")));
    }
  }
});

test("the alerts watch every blocker that is no part of a healthy drain", () => {
  const watched = alerts.flatMap(({ expr }) => /blocker=~"(.*?)"/.exec(expr)?.[1] ?? []);

  expect(new Set(watched)).toEqual(new Set([BLOCKER_KINDS.filter((kind) => !isRoutine({ kind })).join("|")]));
});

test("each alert links to its own section of the runbook", () => {
  const runbook = readFileSync(new URL("../../docs/runbook.md", import.meta.url), "utf8");

  for (const { alert, annotations } of alerts) {
    expect(annotations.runbook_url).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
    expect(runbook).toContain(`\n## ${alert}\n`);
  }
});

test("the ServiceMonitor leads through the Service to the controller's port", () => {
  const monitor = ofKind(objects, "ServiceMonitor").spec;
  const service = ofKind(objects, "Service");
  const pod = ofKind(objects, "Deployment").spec.template;

  expect(service.metadata.labels).toMatchObject(monitor.selector.matchLabels);
  expect(pod.metadata.labels).toMatchObject(service.spec.selector);
  const { targetPort } = service.spec.ports.find(({ name }) => name === monitor.endpoints[0].port);
  const { containerPort } = pod.spec.containers[0].ports.find(({ name }) => name === targetPort);
  expect(pod.spec.containers[0].args).toContain(`--listen=:${containerPort}`);
});
