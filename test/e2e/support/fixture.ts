import { test as base, expect, inject } from "vitest";
import { CONTROLLER_USER } from "../../lab/kube/audit.ts";
import { Lab } from "../../lab/lab.ts";
import { type Servers, startServers } from "../../lab/servers.ts";
import { until } from "../../lab/support/until.ts";

export { expect, until };

/** Longer than any test: the pod stops when the test calls `kubelet.finish`. */
export const UNTIL_TOLD = { stopMs: 600_000, graceSeconds: 600 };

function printLogs({ controllers }: Lab) {
  for (const [index, { stdout, stderr }] of controllers.entries()) {
    console.error(`--- log of controller ${index + 1} ---\n${`${stdout}${stderr}`.split("\n").slice(-80).join("\n")}`);
  }
}

/** For tests of the observer itself, which break promises on purpose. All others use `test`. */
export const unjudgedTest = base.extend<{ servers: Servers; lab: Lab }>({
  servers: [
    // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's needs from this pattern
    async ({}, use) => {
      const servers = await startServers(inject("chartAccess"));
      await use(servers);
      await servers.stop();
    },
    { scope: "worker" },
  ],
  lab: async ({ servers, onTestFailed }, use) => {
    const lab = await Lab.open(servers);
    onTestFailed(() => printLogs(lab));
    await use(lab);
    await lab.close().catch(async (error: Error) => {
      // The test has had its verdict. Servers that cannot be emptied would fail every later test of this worker.
      console.error(`replacing this worker's servers, which could not be reset: ${error.message}`);
      await servers.stop();
      Object.assign(servers, await startServers(inject("chartAccess")));
    });
  },
});

/** Gives the test an empty lab, and fails it if the observer saw a promise broken. */
export const test = unjudgedTest.extend<{ verdict: undefined }>({
  verdict: [
    async ({ lab }, use) => {
      await use(undefined);
      // Soft, because an error thrown here would skip the lab's clean-up.
      expect.soft(await lab.observer.violations(), "promises broken").toEqual([]);
      expect.soft(await lab.cluster.missingPermissions(), "permissions that the chart lacks").toEqual([]);
      const defects = lab.controllers.flatMap((controller) => controller.logged("InternalError"));
      expect.soft(defects, "bugs that a controller survived").toEqual([]);
      // The controller gets by without some permissions, so a denial alone might not fail the test.
      const ungranted = lab.cloud.calls.filter((call) => !lab.cloud.isGranted(call)).map(({ action }) => action);
      expect.soft([...new Set(ungranted)], "calls that the policy in infra/ lacks").toEqual([]);
    },
    { auto: true },
  ],
});

/** The usual start: group `blue` with machines a, b and c, and app `web` with replicas on a and b. */
export async function blueWithWeb(lab: Lab, web: Parameters<Lab["apps"]["deployment"]>[1] = {}) {
  const [a, b, c] = await lab.group("blue");
  await lab.apps.deployment("web", { on: [a.node, b.node], ...web });
  return { a, b, c };
}

/** Waits until the pod has been told to stop, and returns it. */
export function untilStopping(lab: Lab, name: string) {
  return until(
    () => lab.cluster.pods.all().find(({ metadata }) => metadata.name === name && metadata.deletionTimestamp),
    {
      what: `pod ${name} to be told to stop`,
    },
  );
}

/** The controller's eviction requests, in order. */
export function evictions(lab: Lab) {
  return lab.plane.audit.calls({ resource: "pods/eviction", user: CONTROLLER_USER });
}
