export const EXIT = {
  ok: 0,
  /** Something went wrong: a call failed, or a setting names what does not exist. */
  failed: 1,
  /** The command line is wrong, or consent was needed and not given. Nothing was changed. */
  usage: 2,
} as const;

export type ExitCode = (typeof EXIT)[keyof typeof EXIT];
