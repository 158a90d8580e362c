import { setMaxListeners } from "node:events";
import { outputFailed } from "./output.ts";

/** Aborts on the first SIGTERM or SIGINT. A second one ends the process at once. */
export function terminationSignal(): AbortSignal {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  for (const name of ["SIGTERM", "SIGINT"]) process.once(name, () => controller.abort());
  return controller.signal;
}

/** For a command, which also stops once nobody can see what it does. */
export function stopSignal(): AbortSignal {
  const signal = AbortSignal.any([terminationSignal(), outputFailed]);
  setMaxListeners(0, signal);
  return signal;
}
