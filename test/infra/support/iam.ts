/** As much of IAM's evaluation as our policies use. moto enforces no conditions. */
import { isDeepStrictEqual } from "node:util";

type Context = Record<string, string | string[]>;

const like = (pattern: string, text: string) =>
  new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`).test(text);

const OPERATORS: Record<string, (wanted: string[], given: string[]) => boolean> = {
  StringEquals: (wanted, given) => given.some((value) => wanted.includes(value)),
  ArnEquals: (wanted, given) => given.some((value) => wanted.includes(value)),
  StringLike: (wanted, given) => given.some((value) => wanted.some((pattern) => like(pattern, value))),
  ArnLike: (wanted, given) => given.some((value) => wanted.some((pattern) => like(pattern, value))),
  "ForAllValues:StringEquals": (wanted, given) => given.every((value) => wanted.includes(value)),
};

const listOf = (value = []): string[] => [value].flat();

/** `principal` is for a trust or queue policy. */
export function allows(policy, request: { action: string; resource?: string; principal?: object; context?: Context }) {
  const { action, resource = "", principal, context = {} } = request;
  return policy.Statement.some(
    ({ Effect, Action, Resource = "*", Principal, Condition = {} }) =>
      Effect === "Allow" &&
      isDeepStrictEqual(Principal, principal) &&
      listOf(Action).some((pattern) => like(pattern, action)) &&
      listOf(Resource).some((pattern) => like(pattern, resource)) &&
      Object.entries(Condition).every(([operator, keys]) =>
        Object.entries(keys).every(([key, wanted]) => OPERATORS[operator](listOf(wanted), listOf(context[key]))),
      ),
  );
}

/** Drops what means nothing to AWS: the order of lists and keys, repeats, a list of one, and statement ids. */
export function canonical(value) {
  if (Array.isArray(value)) {
    const items = [...new Set(value.map((item) => JSON.stringify(canonical(item))))]
      .sort()
      .map((text) => JSON.parse(text));
    return items.length === 1 ? items[0] : items;
  }
  if (typeof value !== "object" || value === null) return value;
  const keys = Object.keys(value).filter((key) => key !== "Sid");
  return Object.fromEntries(keys.sort().map((key) => [key, canonical(value[key])]));
}
