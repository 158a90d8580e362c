import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse, parseAllDocuments } from "yaml";
import { expect, test } from "../e2e/support/fixture.ts";
import { output } from "../e2e/support/programs.ts";
import { argsOf, helm, ofKind } from "../lab/chart.ts";
import { hasStatus } from "../lab/kube/api.ts";
import { scratchFolder } from "../lab/support/child.ts";
import { checkOut, IMAGE, packageRelease, readProjectFile, VERSION } from "./support/release.ts";

const APPLICATION = parse(/```yaml\n(apiVersion: argoproj.*?)```/s.exec(readProjectFile("docs/install.md"))?.[1] ?? "");

test("the install guide's Argo CD Application renders alike each time, runs, and does not drift", async ({
  lab,
  onTestFinished,
}) => {
  const { source, destination } = APPLICATION.spec;
  const { namespace } = destination;
  const { valuesObject } = source.helm;
  const folder = scratchFolder();
  onTestFinished(folder.remove);
  const { chart, outputs, code, stderr } = await packageRelease(checkOut(folder.path));
  expect(code, stderr).toBe(0);
  expect(`oci://${source.repoURL.replace("REGISTRY/OWNER/REPOSITORY", IMAGE)}`).toBe(outputs.charts);
  const { name, version } = parse(await helm(["show", "chart", chart]));
  expect(source).toMatchObject({ chart: name, targetRevision: version });

  // Argo CD renders with these flags and no access to the cluster.
  const [valuesPath, manifestPath] = ["values.json", "manifest.yaml"].map((file) => join(folder.path, file));
  writeFileSync(valuesPath, JSON.stringify(valuesObject));
  const { gitVersion } = await lab.cluster.api.get("/version");
  const template = [
    ...["template", chart, "--name-template", APPLICATION.metadata.name, "--namespace", namespace],
    ...["--kube-version", gitVersion, "--values", valuesPath, "--include-crds"],
  ];
  const manifest = await helm(template);
  expect(await helm(template)).toBe(manifest);
  expect(await output("tar", ["-xzOf", chart])).not.toMatch(/helm\.sh\/hook|\{\{[^}]*\blookup\b/);

  await lab.group("blue", { desired: 2 });
  // The lab cannot remove a namespace, so an earlier test may have left it.
  await lab.cluster.api
    .create({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } })
    .catch((error) => hasStatus(error, 409) || Promise.reject(error));
  writeFileSync(manifestPath, manifest);
  const asArgo = ["--server-side", "--field-manager=argocd-controller", "--filename", manifestPath];
  try {
    await lab.kubectl("apply", ...asArgo);
    await lab.kubectl("rollout", "status", "deployment/lastcall", "--namespace", namespace, "--timeout=60s");

    const rendered = parseAllDocuments(manifest).flatMap((document) => document.toJS() ?? []);
    const { items: live } = JSON.parse(await lab.kubectl("get", "--filename", manifestPath, "--output=json"));
    // The first finds a value that the server dropped or rewrote, and the second one that a sync would change.
    expect(live).toMatchObject(rendered);
    expect(await lab.kubectl("diff", ...asArgo)).toBe("");

    const pod = ofKind(live, "Deployment").spec.template;
    expect(pod.spec.containers[0].image).toBe(`${IMAGE}:${VERSION}`);
    expect(argsOf(pod)).toContain(`--queue-url=${valuesObject.queueUrl}`);
    expect(Object.values(ofKind(live, "ServiceAccount").metadata.annotations)).toContain(
      valuesObject.serviceAccount.roleArn,
    );
  } finally {
    await lab.kubectl("delete", "--filename", manifestPath, "--ignore-not-found");
  }
});
