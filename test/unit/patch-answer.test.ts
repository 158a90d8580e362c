import { expect, test } from "vitest";
import { isAnotherPod } from "../../src/kube/pods.ts";

const denial = 'admission webhook "policy.example.com" denied the request: must run with a UID above 1000';

test.for([
  ["a pod that is not found", true, { code: 404, details: { kind: "pods" } }],
  [
    "a namesake, whose uid cannot be changed",
    true,
    { code: 422, details: { kind: "Pod", causes: [{ field: "metadata.uid" }] } },
  ],
  ["a webhook's denial that mentions a UID", false, { code: 400, message: denial }],
  ["the same with the code of a missing pod", false, { code: 404, message: denial }],
  [
    "a policy's denial",
    false,
    { code: 422, message: denial, details: { kind: "pods", causes: [{ reason: "Invalid" }] } },
  ],
  ["a conflict with another writer", false, { code: 409, details: { kind: "pods" } }],
])("%s means that the pod to patch is gone: %s", ([, expected, status]) => {
  expect(isAnotherPod(status)).toBe(expected);
});
