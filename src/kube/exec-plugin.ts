/** Runs a kubeconfig's credential plugin as kubectl does, but with a time limit. */
import { spawn } from "node:child_process";
import { z } from "zod";
import { storedFormat } from "../core/model/stored.ts";
import { formatDuration, MINUTE_MS } from "../core/model/time.ts";
import type { Clock } from "../runtime/clock.ts";
import { lendTerminal } from "../runtime/terminal-loan.ts";
import type { ExecEntry } from "./kubeconfig.ts";

/** Even with no terminal, someone may be signing in with a browser. */
const UNATTENDED_LIMIT_MS = 2 * MINUTE_MS;
const INTERACTIVE_LIMIT_MS = 10 * MINUTE_MS;
const QUOTED_CHARACTERS = 300;

const field = z.string().nullish();
const statusSchema = z
  .object({ token: field, clientCertificateData: field, clientKeyData: field, expirationTimestamp: field })
  .refine(({ token, clientCertificateData }) => token || clientCertificateData);
const execCredential = storedFormat(z.object({ status: statusSchema }));

export type PluginCredential = z.output<typeof statusSchema>;

export class PluginError extends Error {
  constructor({ command }: ExecEntry, what: string) {
    super(`the plugin ${command} ${what}`);
  }
}

interface Exit {
  code: number | null;
  stdout: string;
  /** Empty if it went straight to a terminal. */
  lastWords: string;
}

function run(exec: ExecEntry, cluster: object, clock: Clock): Promise<Exit> {
  const interactive = !!process.stdin.isTTY && exec.interactiveMode !== "Never";
  const spec = { interactive, cluster: exec.provideClusterInfo ? cluster : undefined };
  const env = {
    ...process.env,
    ...Object.fromEntries(exec.env.map(({ name, value = "" }) => [name, value])),
    KUBERNETES_EXEC_INFO:
      exec.apiVersion && JSON.stringify({ apiVersion: exec.apiVersion, kind: "ExecCredential", spec }),
  };
  const child = spawn(exec.command, exec.args, {
    env,
    stdio: [interactive ? "inherit" : "ignore", "pipe", process.stderr.isTTY ? "inherit" : "pipe"],
  });
  const output = { stdout: "", lastWords: "" };
  child.stdout?.setEncoding("utf8").on("data", (text: string) => {
    output.stdout += text;
  });
  child.stderr?.setEncoding("utf8").on("data", (text: string) => {
    process.stderr.write(text);
    output.lastWords = (output.lastWords + text).slice(-QUOTED_CHARACTERS);
  });

  const { promise, resolve, reject } = Promise.withResolvers<Exit>();
  const limitMs = interactive ? INTERACTIVE_LIMIT_MS : UNATTENDED_LIMIT_MS;
  const cancel = clock.after(limitMs, () =>
    reject(new PluginError(exec, `did not finish within ${formatDuration(limitMs)}`)),
  );
  child.on("close", (code) => resolve({ ...output, code }));
  child.on("error", ({ code, message }: NodeJS.ErrnoException) => {
    const hint = exec.installHint ? ` (${exec.installHint.trim()})` : "";
    reject(new PluginError(exec, code === "ENOENT" ? `is not installed${hint}` : `cannot be run: ${message}`));
  });
  const kill = (): void => void child.kill("SIGKILL");
  process.once("exit", kill);
  return promise.finally(() => {
    cancel();
    process.off("exit", kill);
    kill();
  });
}

/** `cluster` is what a plugin that asks for it is told of the cluster. */
export async function runPlugin(exec: ExecEntry, cluster: object, clock: Clock): Promise<PluginCredential> {
  const { code, stdout, lastWords } = await lendTerminal(async () => {
    const first = await run(exec, cluster, clock);
    // A plugin that a signal ended, such as Ctrl-C, has no code, and is not run again.
    return first.code ? run(exec, cluster, clock) : first;
  });
  if (code !== 0) {
    const ending = code === null ? "was interrupted" : `exited with code ${code}`;
    throw new PluginError(exec, [ending, lastWords.trim()].filter(Boolean).join(": "));
  }
  const credential = execCredential.read(stdout);
  if (credential === undefined)
    throw new PluginError(exec, "did not print an ExecCredential with a token or a certificate");
  return credential.status;
}
