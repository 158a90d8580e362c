import { untilCauses, why } from "./support/asking.ts";
import { expect, test, UNTIL_TOLD, until, untilStopping } from "./support/fixture.ts";
import { replace, routeRefreshEvents, startRefresh } from "./support/replacement.ts";

test("why tells apart all that can stall a group or an instance in AWS", async ({ lab }) => {
  const { cloud } = lab;
  const call = (action: string, group: string, input = {}) =>
    cloud.apply("autoscaling", action, { AutoScalingGroupName: group, ...input });
  const refresh = (group: string, preferences = {}) =>
    call("StartInstanceRefresh", group, {
      Preferences: { MinHealthyPercentage: 100, MaxHealthyPercentage: 200, InstanceWarmup: 0, ...preferences },
    });
  const one = async (name: string, options = {}) => (await lab.group(name, { desired: 1, ...options }))[0];
  const tag = (group: string, state: object) =>
    cloud.apply("autoscaling", "CreateOrUpdateTags", {
      Tags: [
        {
          ResourceId: group,
          ResourceType: "auto-scaling-group",
          Key: "lastcall/rollout",
          Value: JSON.stringify({ v: 1, id: "x", at: 0, ...state }),
          PropagateAtLaunch: false,
        },
      ],
    });
  const abandon = (group: string, LifecycleHookName: string, InstanceId: string) =>
    call("CompleteLifecycleAction", group, { LifecycleHookName, InstanceId, LifecycleActionResult: "ABANDON" });

  for (const name of ["full", "surging", "misbuilt", "frozen", "alarmed", "rotating", "halted"]) await one(name);
  for (const name of ["full", "surging", "alarmed"]) cloud.failLaunches(name);
  cloud.failLaunches("misbuilt", "The image id does not exist.");
  call("SuspendProcesses", "frozen", { ScalingProcesses: ["Launch"] });
  for (const name of ["full", "misbuilt", "frozen"]) cloud.setDesired(name, 2);
  for (const name of ["surging", "alarmed"]) refresh(name);
  await until(() => cloud.group("alarmed").refresh.record.Status === "InProgress");
  cloud.failRefresh("alarmed");
  tag("rotating", { kind: "rotate", stage: "replace" });
  refresh("halted");
  call("SuspendProcesses", "halted", { ScalingProcesses: ["InstanceRefresh"] });

  const shielded = await one("shielded", { protect: true });
  cloud.setDesired("shielded", 0);
  const parked = await one("parked");
  call("EnterStandby", "parked", { InstanceIds: [parked.id], ShouldDecrementDesiredCapacity: true });
  await until(() => cloud.instance(parked.id).state === "Standby");
  refresh("parked", { StandbyInstances: "Wait" });
  await lab.group("resting", { desired: 2, hooks: [] });
  refresh("resting", { CheckpointPercentages: [50, 100] });

  const backedUp = await one("backed-up", { hooks: [{ name: "backup" }] });
  cloud.createTargetGroup({ name: "ingress", deregistrationDelaySeconds: 600 });
  const balanced = await one("balanced", { targetGroups: ["ingress"] });
  const kept = await one("kept", { retain: true });
  for (const { id } of [backedUp, balanced, kept]) cloud.scaleIn(id);
  await until(() => lab.isWaiting(kept));
  abandon("kept", "lastcall-drain", kept.id);

  await lab.group("abandoned", { desired: 0, hooks: [{ name: "setup", transition: "launch" }] });
  await lab.group("gated", { desired: 0, hooks: [{ name: "setup", transition: "launch" }] });
  lab.machines.configure("abandoned", { joinMs: "never" });
  for (const name of ["abandoned", "gated"]) cloud.setDesired(name, 1);
  const doomed = await until(() => lab.machinesOf("abandoned").find(lab.isWaiting));
  abandon("abandoned", "setup", doomed.id);
  await until(() => lab.machinesOf("abandoned").some(({ id }) => id !== doomed.id));
  await one("absent", { nodes: { joinMs: "never" } });
  await lab.cluster.kubelet.kill((await one("fallen")).node);

  const entries = await untilCauses(lab, {
    ...{ full: "no-capacity", surging: "no-capacity", misbuilt: "launch-failed", frozen: "suspended" },
    ...{ alarmed: "refresh-failed", rotating: "rollout", halted: "suspended", resting: "checkpoint" },
    ...{ shielded: "protected", parked: "standby", abandoned: "failed-join,joining", absent: "joining" },
    ...{ "backed-up-1": "foreign-hook", "gated-1": "foreign-hook", "balanced-1": "balancer", "kept-1": "retained" },
    ...{ "fallen-1": "not-ready", cluster: "no-controller" },
  });
  expect(entries.full.evidence).toContain("sufficient capacity");
  expect(await why(lab, [shielded.node])).toMatchObject([{ cause: "no-controller" }, { cause: "protected" }]);
  await untilCauses(lab, { absent: "failed-join", cluster: "no-controller" }, ["absent", "--join-timeout", "1ms"]);

  await lab.aws(...entries.shielded.next.split(" ").slice(1));
  await until(() => lab.isWaiting(shielded));
});

test("why passes on what only the controller knows, and a hook that outlasts ours", async ({ lab }) => {
  const [a, b] = await lab.group("blue");
  const [shared] = await lab.group("shared", { desired: 1, hooks: [lab.drainHook(), { name: "backup" }] });
  const [thin] = await lab.group("thin", { desired: 1, nodes: { joinMs: 600_000 } });
  await lab.apps.deployment("web", { on: [a.node, b.node, thin.node], ...UNTIL_TOLD });
  await lab.startController({ flags: ["--max-draining", "1"] });
  await untilCauses(lab, {});

  for (const { id } of [shared, a]) lab.cloud.scaleIn(id);
  await untilStopping(lab, "web-0");
  lab.cloud.scaleIn(b.id);
  replace(lab, thin);

  await untilCauses(lab, {
    [shared.node]: "foreign-hook",
    [a.node]: "stopping",
    [b.node]: "slot",
    [thin.node]: "room",
    thin: "joining",
  });
});

test("why sees past a hold that has run out, into a copy that cannot start, and beyond the groups", async ({ lab }) => {
  const [a, b] = await lab.group("blue");
  const lone = lab.machines.of(lab.cloud.createInstance({ spot: true, tags: { [lab.ownership.tag]: "owned" } }));
  await until(() => lab.node(lone));
  await lab.apps.deployment("web", { on: [a.node], budget: { maxUnavailable: 0 } });
  await lab.kubectl("annotate", "pod", "web-0", "karpenter.sh/do-not-disrupt=true");
  await lab.apps.deployment("api", { on: [lone.node], budget: { maxUnavailable: 0 }, graceSeconds: 1 });
  await lab.kubectl("label", "node", b.node, "disk=fast");
  const spec = { nodeSelector: { disk: "fast" } };
  await lab.apps.deployment("solo", { on: [b.node], spec });
  const controller = await lab.startController({ flags: ["--hold-timeout", "1s", "--group-tag", lab.ownership.tag] });

  lab.cloud.scaleIn(a.id);
  lab.router.eventBridgeRoute = (body) => [body];
  lab.cloud.interruptSpot(lone.id);
  await controller.untilLogged("Blocked", { blocker: "budget", node: a.node });
  lab.cloud.scaleIn(b.id);

  const entries = await untilCauses(lab, { [a.node]: "budget", [b.node]: "surge", [lone.node]: "budget" });
  expect(entries[b.node].chain.at(-1)).toMatch(/^no node .*is open to it/);
  expect(entries[lone.node]).toMatchObject({ group: null, instanceId: lone.id });
  expect(entries[lone.node].secondsLeft).toBeLessThanOrEqual(120);
});

test("why tells the controller's own suspension of a refresh from someone else's", async ({ lab }) => {
  await lab.group("blue", { nodes: { joinMs: 600_000 } });
  routeRefreshEvents(lab);
  await lab.startController({ trialPeriod: "1m" });

  await startRefresh(lab, { InstanceWarmup: 600 });

  await until(() => lab.cloud.group("blue").suspended.has("InstanceRefresh"));
  expect(await why(lab, ["blue"])).toContainEqual(expect.objectContaining({ group: "blue", cause: "canary" }));
});
