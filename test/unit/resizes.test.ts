import { expect, test } from "vitest";
import { asSuccessor } from "../../src/core/scheduling/successor.ts";
import { slimPod } from "../../src/kube/pods.ts";
import { resizablePartsOf } from "../../src/kube/resizes.ts";

const asking = (cpu: string) => ({ resources: { requests: { cpu } } });
const main = (cpu: string) => ({ name: "main", ...asking(cpu) });
const given = (inForce: string, allocated = inForce) => ({ ...main(inForce), allocatedResources: { cpu: allocated } });
const pendingAs = (reason: string) => ({ conditions: [{ type: "PodResizePending", status: "True", reason }] });
const OWNER = { kind: "StatefulSet", name: "db", uid: "u1", controller: true };

const resized = (spec: object, status = {}, metadata = {}) =>
  slimPod({
    metadata: { generation: 2, ownerReferences: [OWNER], ...metadata },
    spec: { nodeName: "n1", containers: [main("1")], ...spec },
    status,
  });

test.for<[string, object, object, number]>([
  ["a shrink that is not in force yet", {}, { containerStatuses: [given("3", "1")] }, 3000],
  ["a shrink that is not allocated yet", {}, { containerStatuses: [given("1", "2")] }, 2000],
  ["a growth that is deferred", {}, { containerStatuses: [given("200m")], ...pendingAs("Deferred") }, 1000],
  ["a growth that is infeasible", {}, { containerStatuses: [given("200m")], ...pendingAs("Infeasible") }, 200],
  [
    "a sidecar's shrink",
    { initContainers: [{ ...main("100m"), name: "proxy", restartPolicy: "Always" }] },
    { initContainerStatuses: [{ ...given("500m"), name: "proxy" }] },
    1500,
  ],
  ["a pod-level shrink", asking("2"), { ...asking("3"), allocatedResources: { cpu: "2" } }, 3000],
])("the scheduler's count is used for %s", ([, spec, status, cpuMillis]) => {
  expect(resized(spec, status).requests).toMatchObject({ cpuMillis, pods: 1 });
});

test("a resize leaves out the resources that DRA serves, and keeps the others", () => {
  const requests = { cpu: "1", "nvidia.com/gpu": "1", "vpc.amazonaws.com/efa": "1" };
  const status = { extendedResourceClaimStatus: { requestMappings: [{ resourceName: "nvidia.com/gpu" }] } };
  const pod = resized({ containers: [{ name: "main", resources: { requests } }] }, status);

  expect(pod.requests.others).toEqual({ "vpc.amazonaws.com/efa": 1 });
});

const INJECTED = { containers: [main("1"), { ...main("100m"), name: "proxy" }], overhead: { cpu: "10m" } };

test.for<[string, object, object, object, number]>([
  ["its template's request", {}, {}, { containers: [main("3")] }, 3000],
  ["its template's limit", {}, {}, { containers: [{ name: "main", resources: { limits: { cpu: "2" } } }] }, 2000],
  ["what a LimitRange gave it", {}, {}, { containers: [{ name: "main" }] }, 1000],
  ["an injected sidecar and overhead too", INJECTED, {}, { containers: [main("3")] }, 3110],
  ["its init container's peak", { initContainers: [main("2")] }, {}, { containers: [main("500m")] }, 2000],
  ["its template's pod-level request", asking("2"), {}, { containers: [main("1")], ...asking("4") }, 4000],
  ["what the VPA gave it", {}, { annotations: { vpaObservedContainers: "main" } }, { containers: [main("3")] }, 1000],
  ["what admission gave it, if it was never resized", {}, { generation: 1 }, { containers: [main("3")] }, 1000],
])("a pod's successor asks for %s", ([, spec, metadata, template, cpuMillis]) => {
  const ask = () => ({ podRequests: resizablePartsOf(template) });

  expect(asSuccessor(resized(spec, {}, metadata), ask)).toMatchObject({ requests: { cpuMillis } });
});
