import type { TestProject } from "vitest/node";
import { build } from "../../lab/controller.ts";
import { bakeMachineImage } from "../../lab/real/machine-image.ts";
import { createBridge } from "../../lab/real/network.ts";

declare module "vitest" {
  interface ProvidedContext {
    machineImage: string;
  }
}

export async function setup(project: TestProject) {
  createBridge();
  const [machineImage] = await Promise.all([bakeMachineImage(), build()]);
  project.provide("machineImage", machineImage);
}
