import { expect, test } from "vitest";
import { guardWrites } from "../../src/controller/ownership-guard.ts";

const inventory = {
  isOurs: (name) => name === "ours",
  group: (name) => (name === "ours" ? { ourHooks: [{ name: "drain" }] } : undefined),
  instance: (id) => ({ groupName: id.replace("i-", "") }),
};

test.for([
  ["heartbeat", (whose) => ({ groupName: whose, hookName: "drain" })],
  ["complete", (whose) => ({ groupName: "ours", hookName: whose === "ours" ? "drain" : "backup" })],
  ["terminate", (whose) => `i-${whose}`],
  ["tag", (whose) => whose],
  ["startRefresh", (whose) => whose],
  ["cancelRefresh", (whose) => whose],
] as const)("%s reaches AWS only for what is lastcall's, whoever calls it", async ([write, targetOf]) => {
  const sent = [];
  const fleet = guardWrites({ [write]: async (target) => sent.push(target) }, inventory);

  await fleet[write](targetOf("ours"));
  await expect(fleet[write](targetOf("theirs"))).rejects.toThrow("not lastcall's");

  expect(sent).toEqual([targetOf("ours")]);
});

test("only the terminate hook of lastcall's own name is put, and only on an ASG of the cluster", async () => {
  const fleet = guardWrites({ putHook: async () => "put" }, inventory);

  expect(await fleet.putHook("ours", { name: "lastcall-drain" })).toBe("put");
  await expect(fleet.putHook("ours", { name: "backup" })).rejects.toThrow("not lastcall's");
  await expect(fleet.putHook("theirs", { name: "lastcall-drain" })).rejects.toThrow("not lastcall's");
});
