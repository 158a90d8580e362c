const failure = new AbortController();

/** Aborts, with the error, once standard output or error cannot be written to: say after `| head`. */
export const outputFailed: AbortSignal = failure.signal;

/** Without this, such an error ends the process with a stack trace, in the middle of whatever it was doing. */
export function catchOutputErrors(): void {
  for (const stream of [process.stdout, process.stderr]) stream.on("error", (error) => failure.abort(error));
}

/** `process.exit` would drop what a pipe has not taken yet. */
export async function outputFlushed(): Promise<void> {
  await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write("", done))));
  // A failed write is told of only after its callback.
  await new Promise(setImmediate);
}
