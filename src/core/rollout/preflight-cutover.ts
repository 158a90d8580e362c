import { type Finding, warning } from "../findings.ts";
import { countOf, listOf } from "../text.ts";
import type { CutoverOptions } from "./cutover-sides.ts";
import { enrolment, headroom, obstacles, suspensions, weighting } from "./preflight-groups.ts";
import { type GroupSurvey, nodesOf, type Scene } from "./scene.ts";
import { shareOf, sizeToHold } from "./sizing.ts";

export interface Growth {
  text: string;
  findings: Finding[];
}

export function growthOf(
  blues: readonly GroupSurvey[],
  greens: readonly GroupSurvey[],
  pods: Scene["pods"],
  options: Pick<CutoverOptions, "size" | "raisesMax">,
): Growth {
  const blueNodes = blues.flatMap(({ members }) => nodesOf(members));
  const each = greens.map((green): Growth => {
    const { name, desired } = green.group;
    const need = sizeToHold(green, shareOf(green, greens, blueNodes), pods);
    const needed = `${need.isMeasured ? "" : "about "}${countOf(need.size, "node")}`;
    const size = Math.max(options.size ?? need.size, desired);
    const isCertain = need.isMeasured || options.size !== undefined;
    const findings = options.raisesMax ? [] : headroom(green, isCertain ? size : need.zones, "give a smaller --size");
    if (size < need.size)
      findings.push(warning("too-small", `${name} needs ${needed}, not ${size}`, "raise --size, or leave it out"));
    const growth = `grow ${name} from ${desired} to ${isCertain ? "" : "about "}${size}`;
    return { text: size > desired ? growth : `keep ${name} at ${size}`, findings };
  });
  return { text: each.map(({ text }) => text).join(", "), findings: each.flatMap(({ findings }) => findings) };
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
