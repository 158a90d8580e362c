/** Formats kept in annotations and tags outlive the release that wrote them. docs/stored-state.md describes each. */
import { z } from "zod";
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
  /** Text that is not this format reads as nothing: anyone with access can edit an annotation. */
  read(text: string | undefined): Value | undefined;
  write(value: Value): string;
}

export function storedFormat<Schema extends z.ZodType>(schema: Schema): StoredFormat<z.output<Schema>> {
  return {
    read(text: string | undefined): z.output<Schema> | undefined {
      if (text === undefined) return undefined;
      try {
        return schema.parse(JSON.parse(text));
      } catch {
        return undefined;
      }
    },
    write: (value: z.output<Schema>): string => JSON.stringify(z.encode(schema, value)),
  };
}
