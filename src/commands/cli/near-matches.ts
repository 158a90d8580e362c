import { distance } from "fastest-levenshtein";

const LONGEST_COMPARED = 255;

/** What a user may have meant, as "a or b". Empty if nothing is close. */
export function nearMatches(typed: string, names: readonly string[]): string {
  const lower = typed.toLowerCase().slice(0, LONGEST_COMPARED);
  const near = names
    .map((name) => ({ name, edits: name.toLowerCase().includes(lower) ? 1 : distance(lower, name.toLowerCase()) }))
    .filter(({ edits }) => edits <= Math.max(2, lower.length / 3))
    .sort((a, b) => a.edits - b.edits);
  return near
    .slice(0, 3)
    .map(({ name }) => name)
    .join(" or ");
}
