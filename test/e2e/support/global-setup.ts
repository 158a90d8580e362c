import type { TestProject } from "vitest/node";
import { renderAccess } from "../../lab/chart.ts";
import { build } from "../../lab/controller.ts";
import type { KubeObject } from "../../lab/kube/api.ts";

declare module "vitest" {
  interface ProvidedContext {
    chartAccess: KubeObject[];
  }
}

export async function setup(project: TestProject) {
  const [access] = await Promise.all([renderAccess(), build()]);
  project.provide("chartAccess", access);
}
