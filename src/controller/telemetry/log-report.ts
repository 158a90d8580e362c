import type { Logger } from "pino";
import { EVENTS, type Report } from "../../core/model/reports.ts";

export function logReport(log: Logger, { text, node, event, object: _, rollout: __, ...fields }: Report): void {
  log[EVENTS[event].level]({ event, node: node?.name, ...fields }, text);
}
