/** Which of the API server's refusals a role would mend. Only those fail /readyz. */
import { vi } from "vitest";
import { Denials } from "../../src/controller/telemetry/denials.ts";
import { kubeCluster } from "../../src/kube/cluster.ts";
import { loadKubeTarget } from "../../src/kube/config.ts";
import { Connection } from "../../src/kube/connection.ts";
import { leasePorts } from "../../src/kube/lease.ts";
import { serve } from "../lab/kube/extensions.ts";
import type { Lab } from "../lab/lab.ts";
import { expect, test } from "./support/fixture.ts";

/** The controller's own calls, under the chart's role, with a pod that its PDB keeps. */
async function asController(lab: Lab, name = "web") {
  const [a] = await lab.group("blue", { desired: 1 });
  await lab.apps.deployment(name, { on: [a.node], budget: { maxUnavailable: 0 } });
  const denials = new Denials();
  vi.stubEnv("KUBECONFIG", lab.plane.writeKubeconfig("readiness", lab.cluster.controllerToken));
  lab.onClose(() => void vi.unstubAllEnvs());
  const connection = new Connection(loadKubeTarget({}), (_, action, failure) =>
    denials.observeCall(action, failure, 0),
  );
  const cluster = kubeCluster(connection);
  const pod = await cluster.pod("default", lab.cluster.podsOf(name)[0].metadata.name);
  return { connection, cluster, pod, node: await cluster.node(a.node), denied: () => denials.current(0) };
}

test("a webhook's refusal is no missing permission, whatever its status", async ({ lab }) => {
  const { cluster, pod, node, denied } = await asController(lab);
  let code = 0;
  const { port } = await serve(lab, (_, { apiVersion, kind, request: { uid, userInfo } }) => ({
    ...{ apiVersion, kind },
    response: { uid, allowed: !userInfo.username.endsWith(":lastcall"), status: { code, message: "not today" } },
  }));
  const hook = {
    ...{ name: "no.lab.example", admissionReviewVersions: ["v1"], sideEffects: "None" },
    clientConfig: { url: `https://127.0.0.1:${port}`, caBundle: btoa(lab.plane.certificate) },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["*"], resources: ["pods/eviction", "nodes"] }],
  };
  await lab.create({
    ...{ apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingWebhookConfiguration" },
    ...{ metadata: { name: "no" }, webhooks: [hook] },
  });
  await expect.poll(() => cluster.evict(pod)).toMatchObject({ kind: "refused" });

  for (code of [403, 401]) {
    expect(await cluster.evict(pod)).toMatchObject({ kind: "refused" });
    await expect(cluster.patchNode(await cluster.node(node.name), { cordoned: true })).rejects.toThrow("not today");
    expect(denied()).toEqual([]);
  }
});

test("a namespace that is being deleted is no missing permission", async ({ lab }) => {
  const { connection, cluster, pod, denied } = await asController(lab);
  const namespace = `ending-${Date.now()}`;
  await lab.cluster.api.post("/api/v1/namespaces", { metadata: { name: namespace } });
  await lab.cluster.grant([{ apiGroups: ["*"], resources: ["*"], verbs: ["*"] }]);
  await lab.cluster.api.delete(`/api/v1/namespaces/${namespace}`);
  const lease = { holder: "me", renewedAtMs: 0, durationMs: 15_000, annotations: {} };

  await expect.poll(() => cluster.evict({ ...pod, namespace })).toMatchObject({ kind: "refused" });
  await expect
    .poll(() => leasePorts(connection, undefined, namespace).writeLease(lease, undefined).catch(String))
    .toMatch(/being terminated/);

  expect(denied()).toEqual([]);
});

test("a denied eviction is named, even that of a pod whose name sounds like a PDB's refusal", async ({ lab }) => {
  const { cluster, pod, denied } = await asController(lab, "disruption-budget-operator");

  await lab.cluster.grant([{ apiGroups: [""], resources: ["pods"], verbs: ["get"] }]);
  await expect.poll(() => cluster.evict(pod).then(denied, denied), { timeout: 3000 }).toEqual(["create pods/eviction"]);

  await lab.cluster.grant();
  await expect.poll(() => cluster.evict(pod).then(denied, denied)).toEqual([]);
});
