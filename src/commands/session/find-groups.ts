/** Resolves the ASG names that a user typed, and suggests near matches. */
import { UserError } from "../../core/model/errors.ts";
import type { GroupListing } from "../../core/model/fleet.ts";
import { plainText } from "../../core/model/text.ts";
import { nearMatches } from "../cli/near-matches.ts";
import type { AwsSession } from "./session.ts";

const LONGEST_NAME = 255;

/** In the order typed. A name in the wrong letter case is taken if only one group has it. */
export async function findGroups(typed: readonly string[], session: AwsSession): Promise<GroupListing[]> {
  const listings = await session.operations.listings(
    [...new Set(typed)].filter(({ length }) => length <= LONGEST_NAME),
  );
  const byName = new Map(listings.map((listing) => [listing.group.name, listing]));
  if (typed.every((name) => byName.has(name))) return [...new Set(typed)].flatMap((name) => byName.get(name) ?? []);

  const all = await session.operations.groupNames();
  const names = typed.map((name) => {
    const [match, rival] = byName.has(name) ? [name] : all.filter((each) => each.toLowerCase() === name.toLowerCase());
    if (match !== undefined && rival === undefined) return match;
    const near = nearMatches(name, all);
    const hint = near ? `did you mean ${near}?` : "check the name, --region and --profile";
    throw new UserError(`there is no Auto Scaling group "${plainText(name, 100)}"; ${hint}`);
  });
  const found = await session.operations.listings([...new Set(names)]);
  return found.sort((a, b) => names.indexOf(a.group.name) - names.indexOf(b.group.name));
}
