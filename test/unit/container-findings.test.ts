import { expect, test } from "vitest";
import { autoscalerFindings, memoryFindings } from "../../src/core/checks/containers.ts";
import { containersOf } from "../../src/kube/containers.ts";

const podOf = (...containers: object[]) =>
  containersOf({ metadata: { namespace: "ops", name: "p" }, spec: { containers } });
const limited = (name: string, memory?: string) => ({ name, resources: { limits: { memory } } });

test.for([
  [[limited("lastcall", "255Mi")], ["low-memory"]],
  [[limited("controller", "100M")], ["low-memory"]],
  [[limited("lastcall", "256Mi")], []],
  [[limited("lastcall")], []],
  [[limited("proxy", "64Mi"), limited("lastcall", "1Gi")], []],
])("the controller's containers %j give %j", ([containers, codes]) => {
  expect(memoryFindings(podOf(...containers)).map(({ code }) => code)).toEqual(codes);
});

test.for([
  ["cluster-autoscaler:v1.28.7", ["old-autoscaler"]],
  [`localhost:5000/cluster-autoscaler-arm64:1.27.3-eks-1@sha256:${"a".repeat(64)}`, ["old-autoscaler"]],
  ["cluster-autoscaler:v1.29.0", []],
  ["cluster-autoscaler:latest", []],
  ["cluster-autoscaler-priority-helper:v1.2.0", []],
  ["cluster-proportional-autoscaler:1.8.5", []],
] as const)("the image %s gives %j", ([image, codes]) => {
  expect(autoscalerFindings(podOf({ name: "main", image })).map(({ code }) => code)).toEqual(codes);
});
