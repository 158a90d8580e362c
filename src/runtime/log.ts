import { type Logger, pino } from "pino";

export interface LogOptions {
  logLevel: "debug" | "info" | "warn" | "error";
  logFormat: "auto" | "json" | "text";
}

/** `escapeLine` is given each line as JSON. */
export async function createLogger(
  { logLevel, logFormat }: LogOptions,
  escapeLine: (json: string) => string,
): Promise<Logger> {
  const options = {
    level: logLevel,
    base: null,
    hooks: { streamWrite: escapeLine },
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: { level: (level: string): object => ({ level }) },
  };
  if (logFormat === "json" || (logFormat === "auto" && !process.stdout.isTTY)) return pino(options);
  const { default: pretty } = await import("pino-pretty");
  const messageFormat = "{event} {if node}{node}: {end}{msg}";
  return pino(options, pretty({ sync: true, hideObject: true, translateTime: "SYS:HH:MM:ss", messageFormat }));
}
