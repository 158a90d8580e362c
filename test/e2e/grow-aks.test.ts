import { AKS_ADDRESS, openAksLab } from "../lab/azure/aks-lab.ts";
import { FAULTS, oneIn, SUBSCRIPTION } from "../lab/azure/model.ts";
import { CLUSTER_ID } from "../lab/azure/server.ts";
import { test as base, expect } from "./support/fixture.ts";

const test = base.extend<{ azure: Awaited<ReturnType<typeof openAksLab>> }>({
  azure: async ({ lab }, use) => {
    const azure = await openAksLab(lab);
    await use(azure);
    await azure.close();
  },
});

const QUICKLY = ["--yes", "--interval", "100ms", "--poll-interval", "100ms"];

test("pools reach their size with one machine in five failing, through a 429, a kill and a rerun", async ({
  azure,
}) => {
  const { aks, arm } = azure;
  await azure.addPool("old", 2, { maxPods: 50 });
  Object.assign(aks, { createMs: 200, deleteMs: 200, faultOf: oneIn(5) });
  arm.pageSize = 5;
  arm.throttles = ({ method }) => method === "PUT" && arm.writes().length === 0;
  const args = [
    ...AKS_ADDRESS,
    "old=12",
    "new=12",
    "--vm-size",
    "small",
    "--step",
    "6",
    "--join-timeout",
    "3s",
    ...QUICKLY,
  ];

  const first = azure.grow(args);
  await first.until(() => arm.writes().some(({ method }) => method === "POST"), "a deletion");
  await first.kill();
  const { code, stdout, stderr } = await azure.grow([...args, "-o", "json"]).exited;

  expect(code, stderr).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ result: "done", progress: [{ ready: 12 }, { ready: 12 }] });
  for (const pool of ["old", "new"])
    expect(aks.vmsOf(pool).map(({ fault }) => fault)).toEqual(Array(12).fill(undefined));
  expect(aks.deleted.map(({ fault }) => fault)).toEqual(expect.arrayContaining([...FAULTS]));
  expect(aks.pool("old").settings).toMatchObject({ count: 12, maxPods: 50, vmSize: "Standard_D4ds_v5" });
  const [refused, retried] = arm.writes();
  expect([refused.status, retried.status]).toEqual([429, 200]);
  expect(retried.atMs - refused.atMs).toBeGreaterThanOrEqual(990);
  expect(arm.calls.filter(({ hasToken }) => hasToken)).toEqual([]);
});

test("a new pool gets every setting, as users type them", async ({ azure }) => {
  const subnets = `/subscriptions/${SUBSCRIPTION}/resourceGroups/rg/providers/Microsoft.Network/virtualNetworks/v/subnets`;
  const { code, stderr } = await azure.grow([
    ...["--aks", `${CLUSTER_ID.toLowerCase()}/`, "User1=2", "--vm-size", "Standard_D8ds_v5", "--max-pods", "12"],
    ...["--kubernetes-version", "v1.34.1", "--ephemeral-disks", "--tag", "team=a,cost=1,2", "--tag", "env=test"],
    ...["--node-subnet", `${subnets}/nodes/`, "--pod-subnet", `${subnets}/pods`, "--autoscale", "3-9", ...QUICKLY],
  ]).exited;

  expect(code, stderr).toBe(0);
  expect(azure.aks.pool("user1").settings).toEqual({
    ...{ mode: "User", osType: "Linux", type: "VirtualMachineScaleSets", vmSize: "Standard_D8ds_v5", maxPods: 12 },
    ...{ orchestratorVersion: "1.34.1", osDiskType: "Ephemeral", tags: { team: "a", cost: "1,2", env: "test" } },
    ...{ vnetSubnetID: `${subnets}/nodes`, podSubnetID: `${subnets}/pods` },
    ...{ enableAutoScaling: true, minCount: 3, maxCount: 9, count: 3 },
  });
});

test("mistakes are named with their fix, and change nothing", async ({ azure }) => {
  const run = (args, env = {}) => azure.grow([...AKS_ADDRESS, "--yes", ...args], env).exited;
  const failure = (code, text) => ({ code, stderr: expect.stringContaining(text) });

  expect(await run(["system=2"], { LAB_WITHOUT_AZURE: "1" })).toMatchObject(failure(1, "--include=optional"));
  expect(await run(["sytsem=2"])).toMatchObject(failure(2, "(there is system); give --vm-size"));
  expect(await run(["system=1001"])).toMatchObject(failure(2, "at most 1000"));
  expect(await run(["system=2", "--aks", "other"])).toMatchObject(failure(1, "check --aks"));
  expect(azure.arm.writes()).toEqual([]);
});

test("a kubeconfig for another cluster is a blocker", async ({ lab, azure }) => {
  await lab.cluster.api.delete("/api/v1/nodes/system-0");
  await lab.group("elsewhere", { desired: 1 });

  const { code, stdout } = await azure.grow([...AKS_ADDRESS, "system=2", "--yes"]).exited;

  expect([code, azure.arm.writes()]).toEqual([3, []]);
  expect(stdout).toContain("check --context");
});
