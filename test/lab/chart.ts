import { parseAllDocuments } from "yaml";
import { PROJECT_ROOT } from "./controller.ts";
import type { KubeObject } from "./kube/api.ts";
import { Child, type Env } from "./support/child.ts";

export const CHART = `${PROJECT_ROOT}charts/lastcall`;
export const REQUIRED_VALUES = { clusterName: "c1", queueUrl: "lastcall", image: { repository: "lastcall" } };

export async function helm(args: string[], env: Env = {}): Promise<string> {
  const { code, stdout, stderr } = await new Child("helm", args, { KUBECONFIG: "/dev/null", ...env }).exited;
  if (code !== 0) throw new Error(`helm ${args[0]} failed: ${stderr}${stdout}`);
  return stdout;
}

export const valueFlags = (values: object) => ["--set-json", JSON.stringify({ ...REQUIRED_VALUES, ...values })];

export async function renderChart(values: object = {}, namespace = "default"): Promise<KubeObject[]> {
  const text = await helm(["template", "lastcall", CHART, "--namespace", namespace, ...valueFlags(values)]);
  return parseAllDocuments(text).flatMap((document) => document.toJS() ?? []);
}

/** The chart's service account, roles and bindings, for a release in the namespace `default`. */
export async function renderAccess(): Promise<KubeObject[]> {
  return (await renderChart()).filter(({ kind }) => /ServiceAccount|Role/.test(kind));
}

export const ofKind = (objects: KubeObject[], kind: string) => objects.find((object) => object.kind === kind);

/** The arguments that a kubelet would start this pod's container with. */
export const argsOf = ({ metadata, spec }: KubeObject): string[] =>
  spec.containers[0].args.map((arg: string) =>
    arg.replace(/\$\((\w+)\)/, (reference, name) => {
      const source = spec.containers[0].env.find((variable: KubeObject) => variable.name === name)?.valueFrom;
      return source?.fieldRef?.fieldPath === "metadata.name" ? metadata.name : reference;
    }),
  );
