import type { LeaseView } from "../model/ports.ts";
import type { StoredFormat } from "../model/stored.ts";

/** One annotation of a Lease. Each has one kind of writer, so that no edit has to be merged with another's. */
export interface LeaseValue<Value> {
  key: string;
  write(value: Value): string;
  /** The same object for as long as the text stays the same. */
  of(lease: Pick<LeaseView, "annotations"> | undefined): Value;
  /** Why `of` has to give the empty value, although the annotation is there. */
  faultOf(lease: Pick<LeaseView, "annotations">): string | undefined;
}

export function leaseValue<Value>(key: string, format: StoredFormat<Value>, empty: Value): LeaseValue<Value> {
  let last: { text: string | undefined; value: Value } = { text: undefined, value: empty };
  return {
    key,
    write: format.write,
    faultOf: ({ annotations }) => format.faultOf(annotations[key]),
    of(lease: Pick<LeaseView, "annotations"> | undefined): Value {
      const text = lease?.annotations[key];
      if (text !== last.text) last = { text, value: format.read(text) ?? empty };
      return last.value;
    },
  };
}
