import { expect, test } from "vitest";
import { OUTDATED_TAINT_KEY } from "../../../src/core/rollout/marks.ts";
import { between, DRAIN, READY } from "../fixture.ts";
import { MINUTE, SECOND } from "../world/clock.ts";
import { ABANDONED, app, CONTINUED, group, policyFixture } from "./fixture.ts";

const CILIUM = { key: "node.cilium.io/agent-not-ready", effect: "NoSchedule" };
const GATED = [group("blue", { hooks: [DRAIN, READY] })];
const TERMINATE_FIRST = { MinHealthyPercentage: 60, InstanceWarmup: 3600 };

function taintNewNodes({ world: { api, kubelets } }) {
  const create = api.nodes.create.bind(api.nodes);
  api.nodes.create = (node) => {
    kubelets.everFailed.add(node.instanceId);
    return create({ ...node, taints: [CILIUM] });
  };
}

const setTaints = ({ world: { api } }, id: string, taints: object[]) =>
  api.nodes.update(api.nodeOf(id).uid, { taints });
const outdatedEffectOn = ({ world }, id: string) =>
  world.api.nodeOf(id).taints.find(({ key }) => key === OUTDATED_TAINT_KEY)?.effect;

test("until a replacement loses its startup taint, nothing is evicted and the outdated taint stays soft", async () => {
  const s = await policyFixture();
  const [a, b] = s.ids;
  taintNewNodes(s);

  s.startRefresh(TERMINATE_FIRST);
  const d = await s.untilLaunched();
  await s.pass(2 * MINUTE);
  expect(s.evicted()).toEqual([]);
  expect(outdatedEffectOn(s, b)).toBe("PreferNoSchedule");

  setTaints(s, d, []);
  await s.until(() => s.said("Surged").length > 0, 5 * SECOND);
  expect(outdatedEffectOn(s, b)).toBe("NoSchedule");
  await s.untilGone(a);
});

test("a launch whose startup taint never lifts is abandoned, with the taint's name", async () => {
  const s = await policyFixture({ groups: GATED, flags: { joinTimeout: "2m" } });
  taintNewNodes(s);

  s.cloud.setDesired("blue", 4);
  const d = await s.untilLaunched();

  expect((await s.untilLogged("JoinFailed", { instanceId: d })).text).toContain(CILIUM.key);
  expect(s.endings(d)[0]).toEqual({ ...ABANDONED, at: between(120, 135) });
});

test("a refresh to nodes whose startup taint never lifts is cancelled, and the old node keeps its pods", async () => {
  const s = await policyFixture({ flags: { joinTimeout: "1m", roomTimeout: "3m" } });
  taintNewNodes(s);

  s.startRefresh(TERMINATE_FIRST);

  await s.untilLogged("RefreshCancelled");
  await s.pass(5 * MINUTE);
  expect(s.evicted()).toEqual([]);
});

test("a startup taint that the whole ASG keeps holds up neither a launch nor a drain", async () => {
  const s = await policyFixture({ groups: [...GATED, group("green")], flags: { joinTimeout: "2m" } });
  const blue = s.cloud.instancesOf("blue").map(({ id }) => id);
  for (const id of blue) setTaints(s, id, [CILIUM]);
  taintNewNodes(s);
  await s.pass(3 * MINUTE);

  s.replace(blue[0]);

  await s.until(() => s.logged("Joined").length > 0 && s.evicted().length > 0, MINUTE);
});

test("the first node of an ASG is admitted at --join-timeout if a startup taint is all that it lacks", async () => {
  const groups = [group("blue"), group("green", { desired: 0, hooks: [DRAIN, READY] })];
  const s = await policyFixture({ groups, flags: { joinTimeout: "2m" } });
  taintNewNodes(s);

  s.cloud.setDesired("green", 1);

  const { instanceId } = await s.untilLogged("JoinIncomplete");
  expect(s.endings(instanceId)[0]).toEqual({ ...CONTINUED, at: between(120, 135) });
});

test("a pod that fits no staying node is held for a booting one, through a crash", async () => {
  const groups = [group("blue", { desired: 2 }), group("large", { desired: 0 })];
  const apps = [0, 1].map((index) => app(`db${index}`, [index], { kind: "StatefulSet", cpuMillis: 3000 }));
  const s = await policyFixture({ groups, apps });
  const [a] = s.ids;
  s.stallBoots();
  s.cloud.setDesired("large", 1);
  await s.pass(MINUTE);

  s.cloud.scaleIn(a);
  await s.pass(MINUTE);
  s.world.leader().kill();
  await s.pass(MINUTE);
  expect(s.evicted()).toEqual([]);

  s.markReady(s.cloud.instancesOf("large")[0].id);
  await s.until(() => s.evicted().length > 0, 5 * SECOND);
  await s.untilGone(a);
});
