import { validate, validateRange } from "../errors.ts";
import type { World } from "../model/world.ts";

export function limitIds(name: string, ids: unknown[] | undefined, max: number) {
  validate((ids?.length ?? 0) <= max, `The number of ${name} that may be passed in is limited to ${max}`);
}

interface PageRequest {
  MaxRecords?: number;
  NextToken?: string;
}

/** A token names the next item, so that items which come or go between pages shift nothing. */
export function page<Item>(
  world: World,
  all: Item[],
  keyOf: (item: Item) => string,
  request: PageRequest,
  usual: number,
  max = usual,
  order: "ascending" | "descending" = "ascending",
) {
  validateRange("maxRecords", request.MaxRecords, 1, max);
  const token = request.NextToken;
  validate(!token || token.startsWith("from:"), `The token '${token}' is invalid.`, "InvalidNextToken");
  const from = token?.slice("from:".length);
  const compare = (a: string, b: string) => (Number(a > b) - Number(a < b)) * (order === "ascending" ? 1 : -1);
  const rest = all
    .filter((item) => !from || compare(keyOf(item), from) >= 0)
    .sort((a, b) => compare(keyOf(a), keyOf(b)));
  const size = Math.min(request.MaxRecords ?? usual, world.switches.maxPageSize);
  return { items: rest.slice(0, size), NextToken: rest.length > size ? `from:${keyOf(rest[size])}` : undefined };
}
