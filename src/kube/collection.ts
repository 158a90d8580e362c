import type { IncomingMessage } from "node:http";
import { pipeline } from "node:stream";
import split2 from "split2";
import type { Versioned } from "../core/model/cluster.ts";
import type { Change, Collection, Freshness } from "../core/model/ports.ts";
import { SECOND_MS } from "../core/model/time.ts";
import type { Connection, Status } from "./connection.ts";

export interface Source<Raw, Item> {
  /** As RBAC names it. */
  resource: string;
  path: string;
  query?: Readonly<Record<string, string | undefined>>;
  /** Keeps only what lastcall uses, before the next page is read. */
  slim(raw: Raw): Item;
}

interface Page<Raw> {
  metadata: { resourceVersion: string; continue?: string };
  items: Raw[];
}

type WatchEvent<Raw> =
  | { type: "ADDED" | "MODIFIED" | "DELETED"; object: Raw }
  | { type: "BOOKMARK"; object: { metadata: { resourceVersion: string } } }
  | { type: "ERROR"; object: Status };

const PAGE_SIZE = 250;
/** The API server's cache sends a list in one piece, whatever its size. A larger one is read again in pages. */
const LARGEST_CACHED_LIST_BYTES = 8 * 2 ** 20;
/** The server ends each watch after this long. One that outlasts it has gone silent, and is cut. */
const WATCH_SECONDS = 30;
const WATCH_OVERRUN_SECONDS = 5;
const GONE = 410;

export async function listAll<Raw, Item>(
  connection: Connection,
  source: Source<Raw, Item>,
  freshness: Freshness,
): Promise<{ items: Item[]; version: string }> {
  const { resource, path, query, slim } = source;
  const items: Item[] = [];
  let next: string | undefined;
  for (;;) {
    const isCached = freshness === "cached" && next === undefined;
    const reply = await connection.callUpTo<Page<Raw>>(isCached ? LARGEST_CACHED_LIST_BYTES : Infinity, {
      action: `list ${resource}`,
      path,
      query: { ...query, resourceVersion: isCached ? "0" : undefined, limit: String(PAGE_SIZE), continue: next },
    });
    if (!reply.ok) throw new Error(`listing ${resource} ended with status ${reply.status.code}`);
    if (reply.body === undefined) return listAll(connection, source, "consistent");
    for (const raw of reply.body.items) items.push(slim(raw));
    next = reply.body.metadata.continue || undefined;
    if (next === undefined) return { items, version: reply.body.metadata.resourceVersion };
  }
}

export function collectionOf<Raw, Item extends Versioned>(
  connection: Connection,
  source: Source<Raw, Item>,
): Collection<Item> {
  async function read(
    response: IncomingMessage,
    onChange: (change: Change<Item>) => void,
  ): Promise<"closed" | "expired"> {
    // The lines fail with the response, so the callback has nothing to add.
    for await (const line of pipeline(response, split2(), () => undefined)) {
      const { type, object } = JSON.parse(line) as WatchEvent<Raw>;
      if (type === "ERROR") {
        if (object.code === GONE) return "expired";
        throw new Error(object.message);
      }
      if (type === "BOOKMARK") onChange({ kind: "bookmark", version: object.metadata.resourceVersion });
      else onChange({ kind: type === "DELETED" ? "delete" : "put", item: source.slim(object) });
    }
    return "closed";
  }

  return {
    list: (freshness) => listAll(connection, source, freshness),
    async watch(resourceVersion, onChange, signal): Promise<"closed" | "expired"> {
      const watching = { watch: "true", allowWatchBookmarks: "true", timeoutSeconds: String(WATCH_SECONDS) };
      const call = {
        action: `watch ${source.resource}`,
        path: source.path,
        query: { ...source.query, ...watching, resourceVersion },
        timeoutMs: (WATCH_SECONDS + WATCH_OVERRUN_SECONDS) * SECOND_MS,
        expect: ({ code }: Status): boolean => code === GONE,
      };
      const reply = await connection.stream(call, signal, (response) => read(response, onChange));
      return reply.ok ? reply.body : "expired";
    },
  };
}
