/** Reads, once AWS is done, whether every instance runs what was asked for. */
import { readLaunchTarget } from "../../cache/launch-target.ts";
import { describeOwnTemplate, OWN_TEMPLATE, type OwnTemplate } from "../../core/checks/preflight-drift.ts";
import type { Member } from "../../core/model/capacity.ts";
import type { GroupListing, LaunchSpec } from "../../core/model/fleet.ts";
import { isAlias, isSameVersion, versionKeyOf } from "../../core/rollout/drift.ts";
import { theyAre } from "../../core/rollout/members.ts";
import { outdatedAmong, presentAmong, withVersion } from "../../core/rollout/refresh-request.ts";
import type { RefreshFlags } from "../cli/operator-flags.ts";
import { retryUntilDone } from "../session/retry.ts";
import type { Session } from "../session/session.ts";

export interface RefreshGoal {
  version: number | undefined;
  /** The instances that are to go even if they are up to date. */
  condemned: ReadonlySet<string>;
}

/** Those of the overrides that are running and that `--version` leaves as they are. `target` is `launch`, pinned. */
export async function ownTemplatesOf(
  launch: LaunchSpec,
  target: LaunchSpec,
  members: readonly Member[],
  version: number | undefined,
  { fleet }: Session,
): Promise<OwnTemplate[]> {
  const found = new Map<string, OwnTemplate>();
  for (const [index, { template }] of version === undefined ? [] : target.overrides.entries()) {
    if (template === undefined || isSameVersion(template, target.template)) continue;
    const running = presentAmong(members).filter(({ instance }) => isSameVersion(instance.template, template));
    if (running.length === 0 || found.has(versionKeyOf(template))) continue;
    const isSettled = isAlias(launch.overrides[index]?.template ?? template) || template.version === String(version);
    const latest = isSettled ? 0 : (await fleet.templateVersions(template)).latest;
    const laterVersion = latest > Number(template.version) ? latest : undefined;
    found.set(versionKeyOf(template), { template, members: running, laterVersion });
  }
  return [...found.values()];
}

export function isBehind({ laterVersion }: OwnTemplate, { allow }: RefreshFlags): boolean {
  return laterVersion !== undefined && !allow?.includes(OWN_TEMPLATE);
}

/** The target is read again, since `$Latest` or a parameter may have moved while the refresh ran. */
async function shortfallsOf(
  { group, instances }: GroupListing,
  { version, condemned }: RefreshGoal,
  flags: RefreshFlags,
  session: Session,
): Promise<string[]> {
  const members = instances.map((instance): Member => ({ instance, node: undefined, leaving: false }));
  const launch = withVersion(group.launch, version);
  const target = await readLaunchTarget(group.name, launch, session.fleet);
  const outdated = new Set(outdatedAmong(members, target));
  const left = presentAmong(members).filter((member) => outdated.has(member) || condemned.has(member.instance.id));
  const own = await ownTemplatesOf(launch, target, members, version, session);
  return [
    ...(left.length > 0 ? [`${theyAre(left)} still outdated`] : []),
    ...own.filter((each) => isBehind(each, flags)).map(describeOwnTemplate),
  ];
}

/** Why the refresh is no success, if it is not. `goals` is by group name. */
export async function whyNotRefreshed(
  goals: ReadonlyMap<string, RefreshGoal>,
  flags: RefreshFlags,
  session: Session,
): Promise<string | undefined> {
  const read = async (): Promise<string[]> => {
    const listings = await session.operations.listings([...goals.keys()]);
    const lists = [...goals].map(([name, goal]) => {
      const listing = listings.find(({ group }) => group.name === name);
      return listing ? shortfallsOf(listing, goal, flags, session) : [`the ASG ${name} no longer exists`];
    });
    return (await Promise.all(lists)).flat();
  };
  const shortfalls = (await retryUntilDone(read, () => {}, session)) ?? ["checking its instances was interrupted"];
  return shortfalls.length > 0 ? `the refresh is over, but ${shortfalls.join("; ")}` : undefined;
}
