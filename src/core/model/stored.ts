/** Formats kept in annotations and tags outlive the release that wrote them. docs/stored-state.md describes each. */

import { z } from "zod";
import { plainText } from "./text.ts";
import { isoTime } from "./time.ts";

/** Milliseconds in code, and a time that people can read in storage. */
export const storedTime = z.codec(z.iso.datetime(), z.number(), {
  decode: (text: string): number => Date.parse(text),
  encode: isoTime,
});

/** A field that a later release may give a value unknown to this one, which then costs only the field. */
export function optionalIfKnown<Schema extends z.ZodType>(schema: Schema): z.ZodCatch<z.ZodOptional<Schema>> {
  return schema.optional().catch(undefined);
}

export interface StoredFormat<Value> {
  /** Text that is not this format reads as nothing. Where nothing means "go ahead", ask `faultOf` too. */
  read(text: string | undefined): Value | undefined;
  /** Why the text is not this format, as a clause. Undefined if it is, or if there is no text. */
  faultOf(text: string | undefined): string | undefined;
  write(value: Value): string;
}

function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

const versioned = z.object({ v: z.number().gt(1) });

export function storedFormat<Schema extends z.ZodType>(schema: Schema): StoredFormat<z.output<Schema>> {
  return {
    read: (text: string | undefined) => (text === undefined ? undefined : schema.safeParse(jsonOf(text)).data),
    faultOf(text: string | undefined): string | undefined {
      if (text === undefined) return undefined;
      const json = jsonOf(text);
      if (json === undefined) return "it is not JSON";
      const [issue] = schema.safeParse(json).error?.issues ?? [];
      if (issue === undefined) return undefined;
      const field = plainText(z.core.toDotPath(issue.path), 100);
      if (field === "v" && versioned.safeParse(json).success) return "a later release of lastcall wrote it";
      return field ? `its field ${field} is not valid` : "it is not a JSON object";
    },
    write: (value: z.output<Schema>): string => JSON.stringify(z.encode(schema, value)),
  };
}
