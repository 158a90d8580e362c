import type { IncomingMessage } from "node:http";
import { CONTROLLER_USER } from "../../lab/kube/audit.ts";
import type { Contender } from "./contender.ts";

const PROBE = new URL("loop-probe.mjs", import.meta.url);

/** Stands in for an etcd new enough to let the API server answer a consistent list from its cache. */
function answerFromCache(request: IncomingMessage) {
  if (/^\/api\/v1\/pods\?(?!.*resourceVersion)/.test(request.url ?? "")) request.url += "&resourceVersion=0";
  return undefined;
}

export function lastcall(flags: string[] = []): Contender {
  return async (lab, { onSqsCall, probesEventLoop, listsFromCache }) => {
    const startedAtMs = performance.now();
    const controller = await lab.startController({
      flags,
      settleMs: "default",
      env: probesEventLoop ? { NODE_OPTIONS: `--import=${PROBE}` } : {},
      intercept: listsFromCache ? answerFromCache : undefined,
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
      stop: () => controller.kill(),
      eventLoopDelay: probesEventLoop ? eventLoopDelay : undefined,
    };
  };
}
