import { countOf, listOf } from "../model/text.ts";
import type { CutoverOptions } from "../rollout/cutover-sides.ts";
import { type Need, type SizingFacts, shareOf, sizeToAimAt, sizeToHold } from "../rollout/sizing.ts";
import { type GroupSurvey, nodesOf } from "../rollout/snapshot.ts";
import { type Finding, warning } from "./findings.ts";
import { enrolment, headroom, obstacles, suspensions, weighting } from "./preflight-groups.ts";

export interface Growth {
  text: string;
  findings: Finding[];
  /** Too small for the pods' spread to hold beside an empty blue node. */
  isTight: boolean;
  /** By ASG, how many nodes it adds: first those that are measured, if it has none yet, and then the rest. */
  rounds: ReadonlyMap<string, readonly number[]>;
}

function spreadFinding(name: string, { size, sizeBesideBlue }: Need, planned: number): Finding {
  const cause = `emptied nodes still count in the pods' topology spread, so ${name} needs ${sizeBesideBlue} nodes rather than ${size}`;
  const text =
    planned < sizeBesideBlue
      ? `${cause}; with ${planned}, each old node is terminated before the next drains, without a soak`
      : cause;
  return warning("spread", text, "set nodeTaintsPolicy: Honor on the pods' topologySpreadConstraints");
}

export function growthOf(
  blues: readonly GroupSurvey[],
  greens: readonly GroupSurvey[],
  facts: SizingFacts,
  options: Pick<CutoverOptions, "size" | "raisesMax">,
): Growth {
  const blueNodes = blues.flatMap(({ members }) => nodesOf(members));
  const each = greens.map((green): Growth => {
    const { name, desired, max } = green.group;
    const need = sizeToHold(green, shareOf(green, greens, blueNodes), facts);
    const needed = `${need.isMeasured ? "" : "about "}${countOf(need.size, "node")}`;
    const size = Math.max(options.size ?? sizeToAimAt(need, max, options.raisesMax), desired);
    const isCertain = need.isMeasured || options.size !== undefined;
    const findings = options.raisesMax ? [] : headroom(green, isCertain ? size : need.zones, "give a smaller --size");
    if (size < need.size)
      findings.push(warning("too-small", `${name} needs ${needed}, not ${size}`, "raise --size, or leave it out"));
    if (need.sizeBesideBlue > need.size) findings.push(spreadFinding(name, need, size));
    const growth = `grow ${name} from ${desired} to ${isCertain ? "" : "about "}${size}`;
    const sample = isCertain ? 0 : Math.max(0, Math.max(need.zones, 1) - desired);
    return {
      rounds: new Map([[name, [sample, size - desired - sample]]]),
      text: size > desired ? growth : `keep ${name} at ${size}`,
      findings,
      isTight: Math.max(size, need.size) < need.sizeBesideBlue,
    };
  });
  return {
    text: each.map(({ text }) => text).join(", "),
    findings: each.flatMap(({ findings }) => findings),
    rounds: new Map(each.flatMap(({ rounds }) => [...rounds])),
    isTight: each.some(({ isTight }) => isTight),
  };
}

/** What blue has and green lacks. */
function gaps(blues: readonly GroupSurvey[], greens: readonly GroupSurvey[]): Finding[] {
  const to = listOf(greens.map(({ group }) => group.name));
  const zones = new Set(blues.flatMap(({ members }) => members.map(({ instance }) => instance.zone)));
  const balancers = new Set(blues.flatMap(({ group }) => group.balancerIds));
  return [
    ...[...zones.difference(new Set(greens.flatMap(({ group }) => group.zones)))].map((zone) =>
      warning("zone", `${to} has no subnet in ${zone}`, "add one, if any pod is tied to that zone"),
    ),
    ...[...balancers.difference(new Set(greens.flatMap(({ group }) => group.balancerIds)))].map((id) =>
      warning(
        "balancer",
        `${to} is not attached to ${id}`,
        "attach it, or the cutover waits for another healthy target",
      ),
    ),
  ];
}

export function cutoverFindings(blues: readonly GroupSurvey[], greens: readonly GroupSurvey[]): Finding[] {
  return [
    ...blues.flatMap((blue) => [
      ...enrolment(blue),
      ...suspensions(blue, ["Terminate"]),
      ...obstacles(blue, blue.members),
    ]),
    ...greens.flatMap((green) => [
      ...enrolment(green),
      ...weighting(green),
      ...suspensions(green, ["Launch", "AddToLoadBalancer"]),
    ]),
    ...gaps(blues, greens),
  ];
}
