import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { flagName, readFlags } from "../../src/commands/cli/flags.ts";
import { RUN_FLAGS } from "../../src/commands/cli/run-flags.ts";
import { VERSION } from "../../src/commands/cli/version.ts";
import { CONTROLLER_PERMISSIONS, namesOf } from "../../src/kube/permissions.ts";
import { CHART, helm, ofKind, REQUIRED_VALUES, renderChart, valueFlags } from "../lab/chart.ts";

const podSpec = async (values: object) => ofKind(await renderChart(values), "Deployment").spec.template.spec;

test.for([
  ["auto", true],
  ["annotated", true],
  ["off", false],
  [false, false],
])("with surge %s the roles grant exactly what the controller asks for", async ([surge, surges]) => {
  const objects = await renderChart({ surge }, "own");

  const granted = objects
    .filter(({ kind }) => kind.endsWith("Role"))
    .flatMap(({ metadata, rules }) => rules.map((rule) => ({ ...rule, namespace: metadata.namespace })))
    .flatMap(({ apiGroups, resources, verbs, namespace, resourceNames }) =>
      resources.flatMap((resource) =>
        verbs.flatMap((verb) =>
          (resourceNames ?? [""]).map((name) => [verb, apiGroups, resource, namespace, name].join(" ")),
        ),
      ),
    );

  const asked = CONTROLLER_PERMISSIONS.filter(({ onlyForSurge }) => surges || !onlyForSurge).flatMap((permission) => {
    const { group, resource, verbs, namespace } = permission;
    return verbs.flatMap((verb) =>
      namesOf(permission, verb).map((name) => [verb, group, resource, namespace, name].join(" ")),
    );
  });
  expect(granted.sort()).toEqual(asked.sort());
  expect(ofKind(objects, "Deployment").spec.template.spec.containers[0].args).toContain(`--surge=${surge || "off"}`);
});

test("by default the chart asks for copies, also with the empty withoutPdb that --reuse-values carries over", async () => {
  const { args } = (await podSpec({ withoutPdb: "" })).containers[0];

  expect(args.filter((arg) => /^--(surge|without-pdb|daemonset-eviction)/.test(arg))).toEqual(["--surge=auto"]);
});

test("a bare off in a values file, which YAML reads as false, turns DaemonSet eviction off", async () => {
  expect((await podSpec({ daemonsetEviction: false })).containers[0].args).toContain("--daemonset-eviction=off");
});

test("every flag of lastcall run that a pod can use has a value, which reaches it in a form that it accepts", async () => {
  const settings = {
    ...{ region: "eu-west-1", groupTag: "team=a: b", sharedQueue: true, dryRun: true, surge: "off", ownerless: "hold" },
    spotForEveryNode: true,
    ...{ trialPeriod: "30s", maxNodeAge: "21d", repairAfter: "30m", allowReplaceRequests: true, maxReplacing: "5%" },
    ...{ soak: "10m", instanceWarmup: "2m", alarms: ["errors", "latency"] },
    ...{ settle: 0, releaseDelay: "5s", drainDeadline: "1H30M", roomTimeout: "1m", joinTimeout: "2m" },
    ...{
      daemonsetEviction: "off",
      holdTimeout: "3m",
      detachTimeout: "4M10S",
      maxDraining: 5,
      maxDrainingPerZone: "10%",
    },
    ...{ onRebalance: "replace", onBadImage: "alert", logLevel: "debug", logFormat: "text" },
  };
  const others = { hookNames: ["one", "two"], webhook: { secretName: "chat", format: "slack" }, port: 8080 };
  const { args, env, ports } = (
    await podSpec({
      ...settings,
      ...others,
      windows: ["Mon,Wed 22:00-04:00 Europe/Berlin", "Sat 00:00-24:00"],
      freezes: ["2026-12-20..2027-01-04"],
    })
  ).containers[0];

  const given = new Map(args.map((arg) => [arg.split("=")[0], arg.split(/=(.*)/)[1] ?? "true"]));
  const typed = Object.fromEntries(Object.keys(RUN_FLAGS).map((key) => [key, given.get(flagName(key))]));
  expect(typed).toMatchObject(Object.fromEntries(Object.entries(settings).map(([key, value]) => [key, String(value)])));
  expect(readFlags(RUN_FLAGS, { ...typed, podName: "lastcall-0" }, {})).toMatchObject({
    hookName: ["one", "two"],
    webhookFormat: "slack",
    window: [{ weekdays: [1, 3] }, { weekdays: [6] }],
    freeze: [{ lastDay: "2027-01-04" }],
    listen: { port: ports[0].containerPort },
  });
  const unset = Object.keys(typed).filter((key) => typed[key] === undefined);
  expect(unset.sort()).toEqual(["as", "context", "endpointUrl", "namespace", "profile", "webhookUrl"]);
  expect(env).toContainEqual({
    name: "LASTCALL_WEBHOOK_URL",
    valueFrom: { secretKeyRef: { name: "chat", key: "url" } },
  });
});

test("IRSA, a proxy and a pod's extras reach the objects that need them", async () => {
  const roleArn = "arn:aws:iam::123456789012:role/lastcall";
  const extras = {
    tolerations: [{ key: "CriticalAddonsOnly", operator: "Exists" }],
    imagePullSecrets: [{ name: "pull" }],
    podLabels: { team: "platform", "app.kubernetes.io/name": "other" },
    extraEnv: [{ name: "NODE_EXTRA_CA_CERTS", value: "/ca/ca.crt" }],
    extraVolumes: [{ name: "ca", configMap: { name: "ca" } }],
    extraVolumeMounts: [{ name: "ca", mountPath: "/ca" }],
  };
  const proxy = { httpsProxy: "http://proxy.example:3128", noProxy: [".a.example", ".b.example"] };

  const objects = await renderChart({ ...extras, proxy, serviceAccount: { roleArn } });

  expect(ofKind(objects, "ServiceAccount").metadata.annotations).toEqual({ "eks.amazonaws.com/role-arn": roleArn });
  const { metadata, spec } = ofKind(objects, "Deployment").spec.template;
  expect(metadata.labels).toMatchObject({ team: "platform", "app.kubernetes.io/name": "lastcall" });
  expect(spec).toMatchObject({
    dnsPolicy: "Default",
    imagePullSecrets: extras.imagePullSecrets,
    volumes: extras.extraVolumes,
  });
  expect(spec.tolerations.slice(1)).toEqual(extras.tolerations);
  expect(spec.containers[0].volumeMounts).toEqual(extras.extraVolumeMounts);
  expect(spec.containers[0].env.slice(1)).toEqual([
    { name: "HTTPS_PROXY", value: proxy.httpsProxy },
    { name: "NO_PROXY", value: ".a.example,.b.example" },
    ...extras.extraEnv,
  ]);
});

test.for([
  [{}, `:${VERSION}`],
  [{ tag: 20261225 }, ":20261225"],
  [{ tag: "1", digest: `sha256:${"a".repeat(64)}` }, `@sha256:${"a".repeat(64)}`],
])("the image %j ends in %s", async ([image, ending]) => {
  const { containers } = await podSpec({ image: { repository: "localhost:5000/lastcall", ...image } });

  expect(containers[0].image).toBe(`localhost:5000/lastcall${ending}`);
});

test.for([
  [{ clusterName: "" }, /clusterName/],
  [{ queueUrl: "" }, /queueUrl/],
  [{ image: {} }, /install a release's chart, or build the image/],
  [{ queueURL: "lastcall" }, /queueURL/],
  [{ withoutPdb: "keep-one" }, /withoutPdb: it has been removed.*lastcall\/drain: best-effort/],
  [{ surge: "all" }, /all has been removed; use auto/],
  [{ surge: "some" }, /expected auto, annotated or off, not some/],
  [{ drainDeadline: 600 }, /drainDeadline/],
  [{ holdTimeout: "3M" }, /holdTimeout: 3M could mean minutes or months/],
  [{ maxNodeAge: "3m" }, /maxNodeAge: 3m could mean minutes or months/],
  [{ image: { repository: "lastcall:1" } }, /move that to image.tag/],
  [{ tolerations: [{ operator: "Exists" }] }, /back on a node that it is draining/],
  [{ tolerations: [{ key: "lastcall/leaving", effect: "NoSchedule" }] }, /back on a node that it is draining/],
  [{ proxy: { httpsProxy: "http://squid.egress.svc:3128" } }, /dnsPolicy=ClusterFirst/],
  [{ serviceAccount: { create: false, roleArn: "arn:aws:iam::1:role/a" } }, /annotate yours/],
])("the values %j are refused with %s", async ([values, complaint]) => {
  await expect(renderChart(values)).rejects.toThrow(complaint);
});

test.for([
  ["100Mi", true],
  ["0.2Gi", true],
  ["256M", true],
  [134_217_728, true],
  ["256Mi", false],
  ["0.5Gi", false],
  ["1G", false],
  ["5e8", false],
  [undefined, false],
])("a memory limit of %s is accepted, with a warning: %s", async ([memory, isWarnedOf]) => {
  const values = valueFlags({ resources: { limits: { cpu: 1, memory } } });

  const [manifests, notes] = (await helm(["install", "lastcall", CHART, "--dry-run=client", ...values])).split(
    "NOTES:",
  );

  const warning = /WARNING: resources.limits.memory is .*256Mi/;
  expect([warning.test(manifests), warning.test(notes)]).toEqual([isWarnedOf, isWarnedOf]);
});

test("the chart passes helm lint with only the required values, and has the package's version", async () => {
  expect(await helm(["lint", "--strict", CHART, ...valueFlags(REQUIRED_VALUES)])).toContain("0 chart(s) failed");
  expect(parse(readFileSync(`${CHART}/Chart.yaml`, "utf8"))).toMatchObject({ version: VERSION, appVersion: VERSION });
});
