/** Tells a selection that is mistyped, or aimed at the wrong nodes, from one whose work is already done. */
import type { NodeView } from "../model/cluster.ts";
import type { Requirement, Selector } from "../model/scheduling.ts";
import { countOf, listOf } from "../model/text.ts";
import { blocker, type Finding, warning } from "./findings.ts";

/** What the user may have meant by `typed`, or nothing. */
type Suggest = (typed: string, known: readonly string[]) => string;

const NOT_A_TYPO = "if those nodes are gone already, there is nothing to fix";

/** A name that differs only in its digits is another version, as the label of nodes that were replaced would be. */
function misspellingOf(typed: string, known: readonly string[], suggest: Suggest): string {
  const stemOf = (name: string): string => name.replace(/\d+/g, "0");
  return known.some((name) => stemOf(name) === stemOf(typed)) ? "" : suggest(typed, known);
}

function labelFindings(
  { key, operator, values = [] }: Requirement,
  nodes: readonly NodeView[],
  selectsAny: boolean,
  suggest: Suggest,
): Finding[] {
  const excludes = operator === "NotIn" || operator === "DoesNotExist";
  const known = [...new Set(nodes.flatMap(({ labels }) => (Object.hasOwn(labels, key) ? (labels[key] ?? "") : [])))];
  const absent = known.length === 0 ? [key] : values.filter((value) => !known.includes(value));
  const rivals = known.length === 0 ? [...new Set(nodes.flatMap(({ labels }) => Object.keys(labels)))] : known;
  const prefix = known.length === 0 ? "" : `${key}=`;
  return absent.flatMap((typed) => {
    const near = misspellingOf(typed, rivals, suggest);
    const text = `no node has the label ${prefix}${typed}${prefix && `, only ${listOf(known.toSorted(), 5)}`}`;
    // A list may well name a value that no node has today.
    const isAllItSays = excludes || !selectsAny;
    if (near) return (isAllItSays ? blocker : warning)("unknown-label", text, `did you mean ${prefix}${near}?`);
    return selectsAny ? [] : warning("unknown-label", text, `check --selector; ${NOT_A_TYPO}`);
  });
}

export function selectorFindings(
  selector: Selector | undefined,
  nodes: readonly NodeView[],
  selectsAny: boolean,
  suggest: Suggest,
): Finding[] {
  return (selector ?? []).flatMap((requirement) => labelFindings(requirement, nodes, selectsAny, suggest));
}

/** For the nodes that match, but that no rotation can reach. */
export function outsiderFindings(outsiders: readonly NodeView[]): Finding[] {
  if (outsiders.length === 0) return [];
  const names = listOf(outsiders.map(({ name }) => name));
  const text = `the selection matches ${countOf(outsiders.length, "node")} in no ASG with this cluster's tag: ${names}`;
  return [warning("outside-groups", text, "lastcall doctor")];
}
