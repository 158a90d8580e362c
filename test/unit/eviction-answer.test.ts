import { expect, test } from "vitest";
import { evictionAnswerOf } from "../../src/kube/pods.ts";

const because = (reason: string) => ({ causes: [{ reason }] });

test.for([
  ["gone", 404, 'pods "cart-0" not found'],
  ["gone", 409, "Precondition failed: UID in precondition: 1, UID in object meta: 2"],
  ["budget", 429, "Cannot evict pod as it would violate the pod's disruption budget.", because("DisruptionBudget")],
  ["budget", 403, 'poddisruptionbudget.policy "cart" is forbidden: pdb disruptions allowed is negative'],
  ["overlap", 500, "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support."],
  ["refused", 403, "the namespace is being terminated", because("NamespaceTerminating")],
  ["refused", 400, 'admission webhook "guard.example.com" denied the request: not now'],
  ["refused", 429, 'admission webhook "guard.example.com" denied the request: migrating'],
  ["refused", 422, "ValidatingAdmissionPolicy 'keep' with binding 'keep' denied request"],
] as const)("an eviction is %s after %i %j", ([kind, code, message, details]) => {
  expect(evictionAnswerOf({ code, message, details })?.kind).toBe(kind);
});

test.for([
  [429, "Too many requests, please try again later."],
  [403, 'User "lastcall" cannot create resource "pods/eviction"'],
  [409, "the object has been modified"],
  [500, 'failed calling webhook "guard.example.com": connection refused'],
  [503, undefined],
] as const)("%i %j says nothing about the pod, so it stays an error", ([code, message]) => {
  expect(evictionAnswerOf({ code, message })).toBeUndefined();
});

test("a webhook that denies with 404 does not make its pod count as gone", () => {
  const message = 'admission webhook "guard.example.com" denied the request: no such tenant';
  expect(evictionAnswerOf({ code: 404, message })).toEqual({ kind: "refused", message });
});

test("a webhook's words are cut to one short line", () => {
  const { message } = evictionAnswerOf({
    code: 400,
    message: `admission webhook "a" denied\n\u001b${"x".repeat(999)}`,
  });
  expect(message).toMatch(/^[ -~]{1,300}…$/);
});
