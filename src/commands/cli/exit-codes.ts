export const EXIT = {
  ok: 0,
  /** Something went wrong: a call failed, or a setting names what does not exist. */
  failed: 1,
  /** The command line is wrong, or consent was needed and not given. Nothing was changed. */
  usage: 2,
  /** A check found a blocker, and nothing was changed. */
  blocked: 3,
  /** A rollout stopped part of the way. The same command resumes it. For `wait`, a person is needed or time is up. */
  halted: 4,
  interrupted: 130,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];

/** By the `result` in the JSON output of a command that changes things. */
export const EXIT_CODES = {
  planned: EXIT.ok,
  done: EXIT.ok,
  blocked: EXIT.blocked,
  declined: EXIT.usage,
  halted: EXIT.halted,
  interrupted: EXIT.interrupted,
} as const;
