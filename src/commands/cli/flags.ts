import { messageOf, UsageError } from "../../core/model/errors.ts";
import { plainText } from "../../core/model/text.ts";
import { formatDuration } from "../../core/model/time.ts";
import { duration, oneOf, type Parser, yesOrNo } from "./values.ts";

export interface Flag<Value> {
  /** The placeholder in the help. A switch has none. */
  takes?: string;
  help: string;
  parse: Parser<NonNullable<Value>>;
  /** As a user would type it. */
  fallback?: string;
  required?: true;
  short?: string;
  /** May be given more than once. */
  repeats?: true;
  /** Its value is never shown, not even in a complaint about it. */
  secret?: true;
  /** Only carries the type. */
  value?: Value;
}

/** Keyed in camel case: `queueUrl` is `--queue-url` and `LASTCALL_QUEUE_URL`. */
export type Flags = Readonly<Record<string, Flag<unknown>>>;
export type ValuesOf<Table> = { [Key in keyof Table]: Table[Key] extends Flag<infer Value> ? Value : never };
export type Environment = Readonly<Record<string, string | undefined>>;

export function optional<Value>(
  takes: string,
  parse: Parser<NonNullable<Value>>,
  help: string,
): Flag<Value | undefined> {
  return { takes, parse, help };
}

export function required<Value>(takes: string, parse: Parser<NonNullable<Value>>, help: string): Flag<Value> {
  return { takes, parse, help, required: true };
}

export function defaulted<Value>(
  takes: string,
  parse: Parser<NonNullable<Value>>,
  fallback: string,
  help: string,
): Flag<Value> {
  return { takes, parse, help, fallback };
}

export function choice<const Choice extends string>(
  choices: readonly Choice[],
  fallback: NoInfer<Choice>,
  help: string,
): Flag<Choice> {
  return defaulted<Choice>(choices.join("|"), oneOf(choices), fallback, help);
}

export function wait(defaultMs: number, help: string, parse: Parser<number> = duration): Flag<number> {
  return defaulted("DURATION", parse, defaultMs === 0 ? "0s" : formatDuration(defaultMs), help);
}

export function toggle(help: string): Flag<boolean> {
  return { parse: yesOrNo, help, fallback: "false" };
}

export function repeatable<Value>(flag: Flag<Value>): Flag<Value> {
  return { ...flag, repeats: true };
}

export function flagName(key: string): string {
  return `--${key.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

export function variableName(key: string): string {
  return `LASTCALL_${key.replace(/[A-Z]/g, "_$&").toUpperCase()}`;
}

const LONGEST_VALUE = 4096;

/** The command line wins over the environment, where an empty variable counts as unset. */
export function givenText(
  key: string,
  typed: Environment,
  environment: Environment,
  sources: Environment,
): { source: string; text: string | undefined } {
  const variable = variableName(key);
  return typed[key] === undefined
    ? { source: sources[variable] ?? variable, text: environment[variable]?.trim() || undefined }
    : { source: flagName(key), text: typed[key].trim() };
}

export function readFlags<Table extends Flags>(
  table: Table,
  typed: Environment,
  environment: Environment,
  sources: Environment = {},
): ValuesOf<Table> {
  const entries = Object.entries(table).map(([key, flag]) => {
    const { source, text = flag.fallback } = givenText(key, typed, environment, sources);
    if (text === undefined) {
      if (flag.required) throw new UsageError(`${flagName(key)} is required; give it, or set ${variableName(key)}`);
      return [key, undefined];
    }
    if (text.length > LONGEST_VALUE) throw new UsageError(`${source} is longer than ${LONGEST_VALUE} characters`);
    try {
      return [key, flag.parse(text)];
    } catch (error) {
      const quoted = flag.secret ? "" : ` "${plainText(text, 100)}"`;
      const fix = source.startsWith("-") ? "" : `; the variable sets ${flagName(key)}, so correct or unset it`;
      throw new UsageError(`${source}${quoted}: ${messageOf(error)}${fix}`);
    }
  });
  return Object.fromEntries(entries);
}
