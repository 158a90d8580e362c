import { expect, test } from "vitest";
import { preStopFindings } from "../../src/core/checks/pre-stop.ts";
import { slimPod } from "../../src/kube/pods.ts";
import { slimService } from "../../src/kube/workloads.ts";
import { pod } from "./rollout/views.ts";

const service = (changes = {}) => ({
  name: "web",
  selector: { app: "web" },
  local: false,
  reach: "cluster-ip",
  ...changes,
});
const inShop = (...services) => new Map([["shop", services]]);
const labelled = (labels = {}) => ({ labels: { app: "web", ...labels } });
const ownedBy = (kind: string, name = "web") => ({ owner: { kind, name, uid: name } });
const replicaOf = (name: string, hash = "5d9f") =>
  pod({ ...ownedBy("ReplicaSet", `${name}-${hash}`), ...labelled({ "pod-template-hash": hash }) });
const namedIn = (pods, services = inShop(service())) =>
  preStopFindings(pods, services).map(({ text }) => text.split(": ").at(-1));

test.for([
  ["a Deployment's pod", replicaOf("web"), "Deployment shop/web"],
  ["a bare ReplicaSet's pod", pod(labelled()), "ReplicaSet shop/web"],
  ["a StatefulSet's pod", pod(ownedBy("StatefulSet")), "StatefulSet shop/web"],
  ["a DaemonSet's pod", pod(ownedBy("DaemonSet")), "DaemonSet shop/web"],
  ["a pod with no owner", pod({ owner: undefined }), "pod shop/web-1"],
  ["a pod that is still starting", pod({ phase: "pending", ready: false }), "ReplicaSet shop/web"],
] as const)("%s behind a Service, with no preStop hook, is named by its app", ([, exposed, name]) => {
  expect(namedIn([exposed])).toEqual([name]);
});

test.for([
  ["has a hook", { hasPreStop: true }],
  ["has finished", { phase: "finished" }],
  ["is already stopping", { stopping: { sinceMs: 1, dueAtMs: 2 } }],
  ["is a Job's", { ...ownedBy("Job"), runsToCompletion: true }],
  ["is static", { mirror: true }],
  ["is never evicted", { annotations: { "lastcall/drain": "skip" } }],
  ["is lastcall's", labelled({ "app.kubernetes.io/name": "lastcall" })],
  ["is CoreDNS's", labelled({ "k8s-app": "kube-dns" })],
  ["is in another namespace than the Service", { namespace: "office" }],
  ["has another value for the Service's label", { labels: { app: "api" } }],
] as const)("a pod that %s is no finding", ([, changes]) => {
  expect(namedIn([pod(changes)])).toEqual([]);
});

test.for([
  ["that is headless", { reach: "headless" }],
  ["that is node-local", { reach: "own-node" }],
  ["with no selector", { selector: {} }],
  ["that also wants a label that the pod lacks", { selector: { app: "web", tier: "" } }],
] as const)("a Service %s counts for nothing, and does not hide another", ([, changes]) => {
  expect(namedIn([pod()], inShop(service(changes)))).toEqual([]);
  expect(namedIn([pod()], inShop(service(changes), service()))).toHaveLength(1);
});

test("a Service that selects one replica alone, such as a primary, is enough", () => {
  const replicas = ["primary", "standby"].map((role) => pod({ ...ownedBy("StatefulSet"), ...labelled({ role }) }));
  const services = inShop(
    service({ selector: { app: "api", role: "x" } }),
    service({ selector: { role: "primary", app: "web" } }),
  );
  expect(namedIn(replicas, services)).toEqual(["StatefulSet shop/web"]);
});

test("60,000 pods make one short warning, with the largest app first and its revisions as one", () => {
  const many = Array.from({ length: 59_980 }, (_, index) => replicaOf(`app-${index % 5998}`));
  const largest = Array.from({ length: 20 }, (_, index) => replicaOf("web", `rev${index % 4}`));

  const [finding, ...others] = preStopFindings([...many, ...largest], inShop(service()));

  expect(others).toEqual([]);
  expect(finding).toMatchObject({ severity: "warning", code: "no-prestop" });
  expect(finding.text).toMatch(/5999 apps .*: Deployment shop\/web, Deployment shop\/app-0, .* and 5991 more; .*json/);
  expect(new Set(finding.apps).size).toBe(5999);
  expect(finding.text.length).toBeLessThan(500);
  expect(finding.fix).toMatch(/after SIGTERM needs none, so pass --allow no-prestop/);
});

test("a hook on any container counts, but not on a native sidecar, and not a postStart", () => {
  const hooked = (hook: string) => ({ name: "b", lifecycle: { [hook]: { sleep: { seconds: 5 } } } });
  const specs = [
    { containers: [{ name: "a" }, hooked("preStop")] },
    { containers: [{ name: "a" }], initContainers: [{ ...hooked("preStop"), restartPolicy: "Always" }] },
    { containers: [hooked("postStart")] },
  ];
  expect(specs.map((spec) => slimPod({ spec }).hasPreStop)).toEqual([true, false, false]);
});

test.for([
  ["node-exporter", [{ name: "metrics" }], 0],
  ["karpenter", [{ name: "http-metrics" }], 0],
  ["cert-manager", [{ name: "tcp-prometheus-servicemonitor" }], 0],
  ["prom-kube-state-metrics", [{ name: "http" }], 0],
  ["metrics-server", [{ name: "https" }], 0],
  ["shop-controller-manager-metrics-service", [{ name: "https" }], 0],
  ["web", [{ name: "http" }, { name: "metrics" }], 1],
  ["web", [{}], 1],
  ["biometrics", [{ name: "http" }], 1],
  ["pdf-exporter", [{ name: "http" }], 1],
] as const)("the Service %s with the ports %j makes %i warnings", ([name, ports, count]) => {
  const slim = (type: string) => slimService({ metadata: { name }, spec: { type, selector: { app: "web" }, ports } });
  expect(namedIn([pod()], inShop(slim("ClusterIP")))).toHaveLength(count);
  expect(namedIn([pod()], inShop(slim("LoadBalancer")))).toHaveLength(1);
  expect(namedIn([pod()], inShop(slim("ClusterIP"), service()))).toHaveLength(1);
});
