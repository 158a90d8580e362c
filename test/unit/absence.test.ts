import { expect, test } from "vitest";
import { strangerDoubt, unidentifiedDoubt, wrongClusterDoubt } from "../../src/core/drain/absence.ts";
import { instance, node, survey } from "./rollout/views.ts";

const three = ["i-1", "i-2", "i-3"].map((id) => instance({ id }));

test.for([undefined, "k3s://worker"])("a Node with provider id %s is ruled out only by its address", (providerId) => {
  const nodes = [node({ providerId, addresses: ["10.0.0.1"] })];
  expect(unidentifiedDoubt(nodes, ["10.0.0.1"])).toMatch(/n1/);
  expect(unidentifiedDoubt(nodes, undefined)).toMatch(/n1/);
  expect(unidentifiedDoubt(nodes, ["10.0.0.2"])).toBeUndefined();
});

test("a cluster none of whose Nodes is in our groups is taken for the wrong one", () => {
  expect(wrongClusterDoubt([node({ instanceId: "i-9" })], three)).toMatch(/--cluster-name/);
  expect(wrongClusterDoubt([node({ instanceId: "i-9" }), node({ instanceId: "i-2" })], three)).toBeUndefined();
  expect(wrongClusterDoubt([], three)).toBeUndefined();
});

test("a group that has only a shared tag must have a Node here before an instance counts as having none", () => {
  const tag = { key: "managed", clusterName: "c1" };
  const groupWith = (tags: Record<string, string>) => survey([], { tags }).group;
  const shared = groupWith({ managed: "" });
  expect(strangerDoubt(shared, tag, [node({ instanceId: "i-9" })], three)).toMatch(/may be another cluster's/);
  expect(strangerDoubt(shared, tag, [node({ instanceId: "i-1" })], three)).toBeUndefined();
  expect(strangerDoubt(groupWith({ "kubernetes.io/cluster/c1": "" }), tag, [], three)).toBeUndefined();
});

test.for(["2600:1f14:0:a::1f", "2600:1F14:0000:000A:0000:0000:0000:001F", "2600:1f14::a:0:0:0:1f"])(
  "an IPv6 address is the same however it is spelled: %s",
  (spelling) => {
    const nodes = [{ name: "n1", providerId: undefined, addresses: ["2600:1f14:0:a::1f"] }] as never;
    expect(unidentifiedDoubt(nodes, [spelling])).toMatch(/n1/);
    expect(unidentifiedDoubt(nodes, [spelling.replace(/f$/i, "e")])).toBeUndefined();
  },
);
