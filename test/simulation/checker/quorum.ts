import type { NodeView } from "../../../src/core/model/cluster.ts";
import { SECOND } from "../world/clock.ts";
import { POOL_LABEL } from "../world/pools.ts";
import { SWEEP_MS } from "./lag.ts";
import type { Rule } from "./rule.ts";

/** A control-plane node is released only when the last one is off, and every ASG has as many working members as it wants. */
export const quorum: Rule = ({ world, facts, acts, lag, exceptions, harm, count }) => {
  const { api, cloud, clock } = world;
  const groups = Object.entries(world.setup.pools ?? {}).flatMap(([name, { role }]) => (role ? name : []));
  const sizes: { name: string; desired: number; atMs: number }[] = [];
  const noteSizes = () => {
    for (const { name, desired } of cloud.groups().filter(({ name }) => groups.includes(name)))
      sizes.push({ name, desired, atMs: clock.now() });
  };

  acts.on("released", ({ node, replica }) => {
    if (!groups.includes(node.labels[POOL_LABEL])) return;
    count("judged: control-plane releases");
    noteSizes();
    const unseenFromMs = lag.unseenFromMs(replica);
    const members = api.nodes.view().filter(({ labels }) => groups.includes(labels[POOL_LABEL]));
    const isOn = ({ instanceId }: NodeView) => cloud.instance(instanceId).ec2State === "running";
    const isUp = ({ ready, readyChangedAtMs }: Pick<NodeView, "ready" | "readyChangedAtMs">) =>
      ready || readyChangedAtMs >= unseenFromMs;
    const works = (each: NodeView) =>
      each.uid === node.uid ||
      (!acts.isReleased(each) && isUp(each) && api.podsOn(each.name).every((pod) => !pod.mirror || isUp(pod)));
    const wantedIn = (group: string) => {
      // A raise is learnt at the next poll that gets through.
      const isKnown = (atMs: number) => facts.longestCalmMs(atMs, clock.now(), "any") > SWEEP_MS + 10 * SECOND;
      const own = sizes.filter(({ name }) => name === group);
      const knownFrom = own.findLastIndex(({ atMs }) => isKnown(atMs));
      return Math.min(...own.slice(Math.max(0, knownFrom)).map(({ desired }) => desired));
    };
    const going = members.find((each) => acts.isReleased(each) && isOn(each));
    const short = groups.find(
      (group) => members.filter((each) => each.labels[POOL_LABEL] === group && works(each)).length < wantedIn(group),
    );
    const gap = going ? `${going.name} was still going` : short && `${short} lacked a member`;
    if (!gap) return;
    const isOff = groups.every((group) => wantedIn(group) === 0);
    const known = {
      ...(facts.powerEndsAtMs.has(node.instanceId) && { deadline: true }),
      ...(!isOff && { "cluster-off": false }),
    };
    const allowance = exceptions.for({ node, replica, app: { name: "etcd" } }, known);
    harm("quorum-holds", `${node.name} of the control plane was released while ${gap}`, allowance);
  });
  return noteSizes;
};
