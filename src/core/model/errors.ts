/** The user can mend this, and the message says how. It is printed as one line, with no stack. */
export class UserError extends Error {}

/** The command was not typed as it should be. Nothing was tried. */
export class UsageError extends UserError {}

export type Service = "aws" | "azure" | "kubernetes";

/** `denied` and `rejected` will not pass by themselves; the others may. */
export type FailureKind = "denied" | "rejected" | "throttled" | "unreachable" | "unavailable";

export interface Failure {
  service: Service;
  /** As a policy names it: `autoscaling:CompleteLifecycleAction`, `patch nodes`. */
  action: string;
  kind: FailureKind;
  code: string;
}

export class ApiError extends Error {
  readonly failure: Failure;

  constructor(failure: Failure, detail: string, options?: ErrorOptions) {
    super(`${failure.action} failed: ${detail}`, options);
    this.failure = failure;
  }
}

/** Told of every call's outcome, for metrics and readiness. */
export type CallObserver = (service: Service, action: string, failure?: Failure) => void;

export function failureOf(error: unknown): Failure | undefined {
  return error instanceof ApiError ? error.failure : undefined;
}

/** The results of the calls that were permitted. Any other failure fails them all. */
export async function unlessDenied<Result>(
  calls: readonly Promise<Result>[],
  onDenied: (error: unknown) => void,
): Promise<Result[]> {
  const skip = (error: unknown): [] => {
    if (failureOf(error)?.kind !== "denied") throw error;
    onDenied(error);
    return [];
  };
  return (await Promise.all(calls.map((call) => call.then((result) => [result], skip)))).flat();
}

export function messageOf(error: unknown): string {
  if (error instanceof AggregateError && error.message === "") return messageOf(error.errors[0]);
  return error instanceof Error ? error.message : String(error);
}
