import { DEFAULT_POLICY } from "../../../src/core/model/policy.ts";
import { CONTROLLER_USER } from "../../lab/kube/audit.ts";
import type { Contender } from "./contender.ts";

const PROBE = new URL("loop-probe.mjs", import.meta.url);

export function lastcall(trialPeriodMs = DEFAULT_POLICY.trialPeriodMs, tuning: string[] = []): Contender {
  return async (lab, { onSqsCall, probesEventLoop, flags = [] }) => {
    const startedAtMs = performance.now();
    const controller = await lab.startController({
      flags: [...tuning, ...flags],
      settleMs: "default",
      env: probesEventLoop ? { NODE_OPTIONS: `--import=${PROBE}` } : {},
      trialPeriod: `${trialPeriodMs}ms`,
      hangsSqs: (action) => {
        onSqsCall(action);
        return false;
      },
    });
    await controller.untilLogged("Leading");

    async function eventLoopDelay() {
      const seen = controller.logged("EventLoopDelay").length;
      controller.process.kill("SIGUSR2");
      const { p99Ms, maxMs } = await controller.until(() => controller.logged("EventLoopDelay")[seen], "the probe");
      return { p99Ms, maxMs };
    }

    return {
      child: controller,
      kubeUser: CONTROLLER_USER,
      readySeconds: (performance.now() - startedAtMs) / 1000,
      trialPeriodMs,
      stop: () => controller.kill(),
      eventLoopDelay: probesEventLoop ? eventLoopDelay : undefined,
    };
  };
}
