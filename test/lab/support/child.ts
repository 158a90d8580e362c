import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join } from "node:path";
import { Hopeless, until } from "./until.ts";

// However this process ends, even by kill -9, the child's standard input closes. A watcher then kills the child's
// process group. `exec` keeps the process id, so signals and exit codes are the program's own.
const DIE_WITH_PARENT = 'exec 3<&0; (read _ <&3; kill -9 0) >/dev/null 2>&1 & exec "$@" </dev/null 3<&-';

export type Env = Record<string, string | undefined>;
export type Outcome = { code: number | null; stdout: string; stderr: string };

/** A child process that cannot outlive this one. It gets `PATH` and the given variables, and nothing else. */
export class Child {
  readonly name: string;
  readonly process: ChildProcessWithoutNullStreams;
  readonly exited: Promise<Outcome>;
  stdout = "";
  stderr = "";
  isRunning = true;

  constructor(program: string, args: string[], env: Env = {}) {
    this.name = basename(program);
    this.process = spawn("/bin/sh", ["-c", DIE_WITH_PARENT, "sh", program, ...args], {
      detached: true,
      env: { PATH: process.env.PATH, ...env },
    });
    this.process.stdout.setEncoding("utf8").on("data", (text) => {
      this.stdout += text;
    });
    this.process.stderr.setEncoding("utf8").on("data", (text) => {
      this.stderr += text;
    });
    this.exited = new Promise((resolve) =>
      this.process.on("close", (code) => {
        this.isRunning = false;
        resolve({ code, stdout: this.stdout, stderr: this.stderr });
      }),
    );
  }

  /** Waits for a condition, and fails with the child's last words if it exits first. */
  until<T>(condition: () => T | Promise<T>, what = `${this.name} to start`, timeoutMs = 60_000) {
    const whileAlive = () => {
      if (this.isRunning) return condition();
      throw new Hopeless(`${this.name} exited while waiting for ${what}:\n${this.stderr.slice(-2000)}`);
    };
    return until(whileAlive, { what, timeoutMs });
  }

  stop(signal: NodeJS.Signals = "SIGTERM"): Promise<Outcome> {
    this.process.kill(signal);
    return this.exited;
  }

  kill(): Promise<Outcome> {
    return this.stop("SIGKILL");
  }
}

/** A temporary folder that goes when `remove` is called or this process ends. */
export function scratchFolder() {
  const path = mkdtempSync(join(tmpdir(), "lastcall-lab-"));
  const janitor = spawn("/bin/sh", ["-c", 'read _; sleep 1; rm -rf "$0"', path], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
  });
  janitor.unref();
  return { path, remove: () => void janitor.stdin.end() };
}
