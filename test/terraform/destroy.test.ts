import { expect, expectDrained, populate, startController, succeeds, test } from "./support/fixture.ts";
import { copyModule, useModule } from "./support/module.ts";
import { type Edit, group, template } from "./support/recipes.ts";

const DEFAULT_TIMEOUT: Edit = [/timeouts \{[^}]+\}/, ""];

test("destroying the whole cluster drains every node while the controller still has its role", async ({
  lab,
  terraform,
}) => {
  const module = useModule(lab);
  copyModule(terraform);
  await terraform.apply(template(), group("web", DEFAULT_TIMEOUT), group("batch", DEFAULT_TIMEOUT), module());
  await startController(lab);
  const { name, machines } = await populate(lab, "web");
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
  // With no node left, shop's PDB can never allow its second pod to go.
  lab.observer.allow("forced-deletion", "broken-budget");

  const destroy = terraform.start("destroy", "-auto-approve");
  await destroy.until(() => destroy.stdout.includes("attachment.controller: Destroying"), "the role's end", 180_000);

  expect(all.map(({ id }) => lab.cloud.instance(id).ec2State)).toEqual(Array(6).fill("terminated"));
  await expectDrained(lab, all);
  await succeeds(destroy);
  expect(lab.cloud.groups()).toEqual([]);
});
