import { expect, groupsLike, populate, startController, succeeds, test, untilProtected } from "./support/fixture.ts";
import { copyModule, ROLE_IS_DELETED, useModule } from "./support/module.ts";
import { type Edit, group, template } from "./support/recipes.ts";

const DEFAULT_TIMEOUT: Edit = [/timeouts \{[^}]+\}/, ""];

test("destroying the whole cluster drains every node while the controller still has its role", async ({
  lab,
  terraform,
}) => {
  const module = useModule(lab);
  copyModule(terraform);
  await terraform.apply(template(), group("web", DEFAULT_TIMEOUT), group("batch", DEFAULT_TIMEOUT), module());
  const { name, machines } = await populate(lab, "web", "before the controller");
  const all = [
    ...machines,
    ...lab.cloud.groups().flatMap((each) => (each.name === name ? [] : lab.machinesOf(each.name))),
  ];
  const InstanceLifecyclePolicy = { RetentionTriggers: { TerminateHookAbandon: "retain" } };
  lab.cloud.apply("autoscaling", "UpdateAutoScalingGroup", { AutoScalingGroupName: name, InstanceLifecyclePolicy });
  await lab.apps.statefulSet("disk", {
    on: [machines[0].node],
    spec: {
      volumes: [{ name: "data", hostPath: { path: "/data" } }],
      containers: [{ name: "main", image: "stand-in", volumeMounts: [{ name: "data", mountPath: "/data" }] }],
    },
  });
  const home = all.at(-1);
  await lab.apps.deployment("lastcall", { on: [home.node] });
  await lab.apps.deployment("slow", { on: [machines[1].node], stopMs: 25_000 });
  await (await startController(lab, { flags: ["--pod-name", "lastcall-0"] })).untilLogged("Leading");
  await Promise.all(groupsLike(lab, "").map((each) => untilProtected(lab, each)));
  // With no node left, shop's PDB can never allow its second pod to go.
  lab.observer.allow("forced-deletion", "broken-budget", "own-replica");

  const destroy = terraform.start("destroy", "-auto-approve");
  await lab.observer.watchForDeletion(lab.queue);
  await destroy.until(() => destroy.stdout.includes(ROLE_IS_DELETED), "the role's end", 480_000);

  expect(all.map(({ id }) => lab.cloud.instance(id).ec2State)).toEqual(Array(6).fill("terminated"));
  expect(lab.observer.closedHooks.map(({ how }) => how)).toEqual(Array(6).fill("completed"));
  expect([lab.observer.closedHooks.at(-1).instanceId, lab.observer.cutOff]).toEqual([home.id, ["lastcall-0"]]);
  await succeeds(destroy);
  expect(lab.cloud.groups()).toEqual([]);
});
