import { expect, inject, onTestFinished, test } from "vitest";
import { type KubeObject, podPath } from "../lab/kube/api.ts";
import type { Informer } from "../lab/kube/informer.ts";
import { hasCondition, isServing } from "../lab/kube/pods.ts";
import { templateFor } from "../lab/kube/workloads.ts";
import { Lab } from "../lab/lab.ts";
import { APP_IMAGE } from "../lab/real/machine-image.ts";
import { RealLab } from "../lab/real/real-lab.ts";
import { startServers } from "../lab/servers.ts";
import { until } from "../lab/support/until.ts";

const PATIENCE = { timeoutMs: 120_000 };

/** Each state that the object has been seen in, in order. */
function historyOf(informer: Informer, name: string, describe: (object: KubeObject) => string) {
  const states: string[] = [];
  informer.on("change", (object, before) => {
    const state = object ? describe(object) : "gone";
    if ((object ?? before).metadata.name === name && state !== states.at(-1)) states.push(state);
  });
  return states;
}

const describePod = (pod: KubeObject) =>
  [pod.status.phase, hasCondition(pod, "Ready") && "Ready", pod.metadata.deletionTimestamp && "Terminating"]
    .filter(Boolean)
    .join(", ");

// A `NoExecute` taint is rate limited, and may or may not come before the Node goes.
const describeNode = ({ spec, status }: KubeObject) =>
  [
    status.conditions.find(({ type }) => type === "Ready").status,
    ...(spec.taints ?? []).filter(({ effect }) => effect === "NoSchedule").map(({ key }) => key.split("/")[1]),
  ].join(", ");

async function startPod(lab: Lab, name: string) {
  const container = {
    name: "main",
    image: APP_IMAGE,
    readinessProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, timeoutSeconds: 5, failureThreshold: 10 },
  };
  const { metadata, spec } = templateFor(name, { startMs: 1000, stopMs: 500, spec: { containers: [container] } });
  const states = historyOf(lab.cluster.pods, name, describePod);
  const pod = { apiVersion: "v1", kind: "Pod", metadata: { name, ...metadata }, spec: { ...spec, nodeName: "blue-1" } };
  const created = await until(() => lab.cluster.api.create(pod));
  await until(() => isServing(lab.cluster.pods.named(name)), PATIENCE);
  return { states, path: podPath(created) };
}

/** A pod starts and is stopped. Then its node is cordoned, and loses power under another pod. */
async function liveAndDie(lab: Lab) {
  const { cluster } = lab;
  const [machine] = await lab.group("blue", { desired: 2, hooks: [] });
  await until(() => describeNode(lab.node(machine)) === "True");
  const node = historyOf(cluster.nodes, machine.node, describeNode);
  const [stopped, cutOff] = await Promise.all([startPod(lab, "stopped"), startPod(lab, "cut-off")]);
  await cluster.api.delete(stopped.path);
  await until(() => stopped.states.includes("gone"));
  await cluster.cordon(machine.node);
  await until(() => lab.node(machine).spec.taints);
  lab.cloud.scaleIn(machine.id);
  await until(() => node.includes("gone"), PATIENCE);
  return { node, stopped: stopped.states, cutOff: cutOff.states.slice(0, 4) };
}

test("the stand-in takes a pod and a node through the states that a real kubelet and its controllers do", async () => {
  const real = await RealLab.open(inject("machineImage"));
  onTestFinished(() => real.close());
  const standIn = await Lab.open(await startServers());
  onTestFinished(() => standIn.stop().then(standIn.servers.stop));

  const [seen, played] = await Promise.all([liveAndDie(real.lab), liveAndDie(standIn)]);

  expect(seen.node).toContain("Unknown, unschedulable, unreachable");
  expect(played).toEqual(seen);
});
