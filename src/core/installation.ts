import { z } from "zod";
import { storedFormat } from "./stored.ts";

export const INSTALLATION_ANNOTATION = "lastcall/installation";

const schema = z.object({
  v: z.literal(1),
  clusterName: z.string(),
  groupTag: z.object({ key: z.string(), value: z.string().optional() }).optional(),
  hookNames: z.array(z.string()),
  queueArn: z.string(),
  surge: z.enum(["off", "annotated", "all"]),
  ownerless: z.enum(["evict", "hold"]),
});

/** The controller's settings, left on its Lease so that commands need no flags, even while it is down. */
export type Installation = z.output<typeof schema>;
export const installationFormat = storedFormat(schema);
