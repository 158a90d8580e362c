/** Input that is valid, and is obeyed, but may not be what was meant. */
import { distance } from "fastest-levenshtein";
import { plainText } from "../../core/model/text.ts";
import { type Environment, type Flag, type Flags, flagName, givenText, variableName } from "./flags.ts";

/** By flag, for variables that are easily left over from something else: what the flag then does. */
const EASILY_STRAY: Readonly<Record<string, string>> = {
  version: "which is a launch template's version and not lastcall's",
  dryRun: "so nothing will be changed",
};
/** One slip in a short name makes another word, such as the `LASTCALL_PORT` that a Service called lastcall sets. */
const LETTERS_PER_SLIP = 6;
const PREFIX = variableName("");

function strayDoubt(key: string, flag: Flag<unknown>, source: string, text: string): string[] {
  const effect = EASILY_STRAY[key];
  if (effect === undefined || source !== variableName(key) || flag.parse(text) === false) return [];
  const setting = flag.takes ? `${flagName(key)} ${plainText(text, 100)}` : flagName(key);
  return [`${source} sets ${setting}, ${effect}; unset it if that is not meant`];
}

/** For flags that have been read without error. */
export function flagDoubts(table: Flags, typed: Environment, environment: Environment, sources: Environment): string[] {
  return Object.entries(table).flatMap(([key, flag]) => {
    const { source, text } = givenText(key, typed, environment, sources);
    return text === undefined ? [] : strayDoubt(key, flag, source, text);
  });
}

/** One environment often serves several commands, so a variable that any of them reads is no mistake. */
export function misspeltVariables(table: Flags, allTables: readonly Flags[], environment: Environment): string[] {
  const known = new Set(allTables.flatMap((each) => Object.keys(each).map(variableName)));
  const own = Object.keys(table).map(variableName);
  return Object.entries(environment).flatMap(([name, value]) => {
    if (!name.startsWith(PREFIX) || known.has(name) || !value?.trim()) return [];
    const slips = Math.floor((name.length - PREFIX.length) / LETTERS_PER_SLIP);
    const meant = own.find((each) => distance(name.toUpperCase(), each) <= slips);
    return meant === undefined ? [] : `${plainText(name)} is ignored; did you mean ${meant}?`;
  });
}
