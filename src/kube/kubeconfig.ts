/** Kubeconfig files, read as kubectl reads them: only the entries in use have to be whole. */
import { existsSync, readFileSync } from "node:fs";
import { basename, dirname, resolve } from "node:path";
import { parseDocument } from "yaml";
import { z } from "zod";
import { messageOf, UserError } from "../core/model/errors.ts";

const text = z
  .string()
  .nullish()
  .transform((value) => value || undefined);
const yesOrNo = text.transform((value = "") => /^(true|yes|on)$/i.test(value));
const listOf = <Item extends z.ZodType>(item: Item): z.ZodType<z.output<Item>[]> =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

const clusterSchema = z.object({
  server: z.string().min(1),
  "certificate-authority": text,
  "certificate-authority-data": text,
  "insecure-skip-tls-verify": yesOrNo,
  "tls-server-name": text,
  "proxy-url": text,
  extensions: listOf(z.object({ name: text, extension: z.unknown().optional() })).catch([]),
});

const execSchema = z.object({
  apiVersion: text,
  command: z.string().min(1),
  args: listOf(z.string()),
  env: listOf(z.object({ name: z.string(), value: text })),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: yesOrNo,
});

const userSchema = z.object({
  token: text,
  tokenFile: text,
  /** The JavaScript client's spelling, which is relative to the working directory. */
  "token-file": text,
  username: text,
  password: text,
  "client-certificate": text,
  "client-certificate-data": text,
  "client-key": text,
  "client-key-data": text,
  exec: execSchema.nullish(),
  "auth-provider": z.looseObject({}).nullish(),
  as: text,
  "as-uid": text,
  "as-groups": listOf(z.string()),
  "as-user-extra": z.record(z.string(), listOf(z.string())).nullish(),
});

const contextSchema = z.object({ cluster: z.string().min(1), user: text, namespace: text });

const entries = listOf(z.looseObject({ name: text }).catch({ name: undefined })).catch([]);
const fileSchema = z.object({ "current-context": text, clusters: entries, users: entries, contexts: entries });

export type ClusterEntry = z.output<typeof clusterSchema>;
export type UserEntry = z.output<typeof userSchema>;
export type ExecEntry = z.output<typeof execSchema>;
export type KubeconfigFile = z.output<typeof fileSchema> & { path: string };

function unreadable(cause: string): UserError {
  return new UserError(`cannot read the kubeconfig (${cause}); check KUBECONFIG`);
}

export function kubeconfigOf(content: unknown, path: string): KubeconfigFile {
  const { data } = fileSchema.safeParse(content ?? {});
  if (data === undefined) throw unreadable(`${path} is not a kubeconfig`);
  return { ...data, path };
}

function contentOf(path: string): unknown {
  let line: number | undefined;
  try {
    // Every scalar stays text, so that an account id keeps its leading zeros.
    const document = parseDocument(readFileSync(path, "utf8"), {
      schema: "failsafe",
      customTags: ["null"],
      merge: true,
      uniqueKeys: false,
      logLevel: "error",
    });
    const error = document.errors.find(({ code }) => code !== "MULTIPLE_DOCS");
    if (error === undefined) return document.toJS();
    line = error.linePos?.[0].line;
  } catch (error) {
    throw unreadable(`${path}: ${messageOf(error)}`);
  }
  // The parser's own message quotes the file, which holds credentials.
  throw unreadable(`${path} is not valid YAML at line ${line}`);
}

/** Absent files are skipped, unless all are. */
export function readKubeconfigs(paths: readonly string[]): KubeconfigFile[] {
  const present = paths.filter(existsSync);
  if (present.length === 0) throw unreadable(`${paths.join(" or ")} does not exist`);
  return present.map((path) => kubeconfigOf(contentOf(path), path));
}

export function contextNames(files: readonly KubeconfigFile[]): string[] {
  return [...new Set(files.flatMap(({ contexts }) => contexts.flatMap(({ name }) => name ?? [])))];
}

/** The first entry of that name wins. `locate` makes a path relative to the file that holds the entry. */
function find<Entry>(
  files: readonly KubeconfigFile[],
  kind: "cluster" | "user" | "context",
  name: string | undefined,
  schema: z.ZodType<Entry>,
): { entry: Entry; locate(path: string | undefined): string | undefined } | undefined {
  for (const file of name === undefined ? [] : files) {
    const named = file[`${kind}s`].find((each) => each.name === name);
    if (named === undefined) continue;
    const { data, error } = schema.safeParse(named[kind] ?? {});
    if (!error) return { entry: data, locate: (path) => path && resolve(dirname(file.path), path) };
    const field = error.issues[0]?.path.join(".") || kind;
    throw new UserError(`${kind} "${name}" in ${file.path} has no valid ${field}; fix the kubeconfig`);
  }
  return undefined;
}

function userNamed(files: readonly KubeconfigFile[], name: string | undefined): UserEntry {
  const found = find(files, "user", name, userSchema);
  if (found === undefined) return userSchema.parse({});
  const { entry, locate } = found;
  const { exec } = entry;
  const beside = exec && exec.command !== basename(exec.command) ? locate(exec.command) : undefined;
  return {
    ...entry,
    tokenFile: locate(entry.tokenFile) ?? entry["token-file"],
    "client-certificate": locate(entry["client-certificate"]),
    "client-key": locate(entry["client-key"]),
    exec: exec && beside && existsSync(beside) ? { ...exec, command: beside } : exec,
  };
}

export interface ResolvedContext {
  cluster: ClusterEntry;
  user: UserEntry;
  namespace: string | undefined;
}

export function resolveContext(files: readonly KubeconfigFile[], name: string): ResolvedContext | undefined {
  const context = find(files, "context", name, contextSchema)?.entry;
  if (context === undefined) return undefined;
  const cluster = find(files, "cluster", context.cluster, clusterSchema);
  if (cluster === undefined) {
    throw new UserError(
      `context "${name}" names the cluster "${context.cluster}", which the kubeconfig lacks; fix it, or give --context`,
    );
  }
  return {
    cluster: { ...cluster.entry, "certificate-authority": cluster.locate(cluster.entry["certificate-authority"]) },
    user: userNamed(files, context.user),
    namespace: context.namespace,
  };
}
