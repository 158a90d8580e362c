/** The checker has to see bugs planted in the middle of a rollout, and the random runs have to get that far. */
import * as fc from "fast-check";
import { expect, test } from "vitest";
import type { Ports } from "../../../src/core/model/ports.ts";
import { COMMANDS } from "../incidents.ts";
import { skipFinalCheck } from "../planted.ts";
import { play, scenarios } from "../scenario.ts";
import { MINUTE } from "../world/clock.ts";
import { group, rolloutFixture } from "./fixture.ts";
import { aborting, cutover, Operator, pass, refresh, rotate, run } from "./operator.ts";

/** The controller drains each node that a rotation has selected, without waiting for its turn. */
function drainWhatIsOnlyOutdated(ports: Ports): Ports {
  const { nodes } = ports.cluster;
  const misread = (value) => JSON.parse(JSON.stringify(value).replaceAll('wants\\":\\"outdated', 'wants\\":\\"drain'));
  const watch: typeof nodes.watch = (version, onChange, signal) =>
    nodes.watch(version, (change) => onChange(misread(change)), signal);
  return { ...ports, cluster: { ...ports.cluster, nodes: { ...nodes, watch } } };
}

function neverRemoveTheLeavingTaint(ports: Ports): Ports {
  const patchNode: Ports["cluster"]["patchNode"] = (node, patch) => {
    const isLeaving = ({ key }) => key === "lastcall/leaving";
    const removesIt = node.taints.some(isLeaving) && patch.taints?.some(isLeaving) === false;
    return removesIt ? new Promise(() => {}) : ports.cluster.patchNode(node, patch);
  };
  return { ...ports, cluster: { ...ports.cluster, patchNode } };
}

test("the checker sees a node drained before the rotation asks for it", async () => {
  const world = await rolloutFixture(undefined, { tamper: drainWhatIsOnlyOutdated });
  await expect(run(world, rotate({ group: "blue" }))).rejects.toThrow(/^only-ours: .* nothing is taking it away/);
});

test("the checker sees a taint that outlasts an aborted cutover", async () => {
  const groups = [group("blue"), group("green", { desired: 0 })];
  const world = await rolloutFixture(groups, { tamper: neverRemoveTheLeavingTaint });
  const operator = new Operator(world, cutover({ soak: "1h" }));
  await pass(world, 20 * MINUTE);
  operator.kill();
  new Operator(world, aborting(cutover()));
  await expect(pass(world, 10 * MINUTE)).rejects.toThrow(/^kill-it-anywhere: .* still has our taint/);
});

test("the checker sees a refresh release a node without the final check", async () => {
  const world = await rolloutFixture(undefined, { tamper: skipFinalCheck });
  await expect(run(world, refresh(["blue"], { version: "2" }))).rejects.toThrow(/was (released|called Drained)/);
});

test("random runs carry each command through to its end", async () => {
  const done = new Set<string | undefined>();
  const withCommands = scenarios.filter(({ incidents }) => incidents.some(({ kind }) => kind in COMMANDS));
  const property = fc.property(withCommands, async (scenario) => {
    for (const { command, result } of (await play(scenario)).commandEndings) if (result === "done") done.add(command);
  });
  await fc.assert(property, { numRuns: 25, seed: 1, endOnFailure: true });
  expect([...done].sort()).toEqual(["cutover", "refresh", "rotate"]);
});
