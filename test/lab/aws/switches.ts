/** What AWS does not document, and how long its own steps take. docs/simulator.md explains each. */
export const defaultSwitches = {
  allowShortHooks: false,
  hookOrder: "together" as "together" | "oneByOne",
  identifierThatWins: "token" as "token" | "instanceId",
  wrongNameError: "noActiveAction" as "noActiveAction" | "notFound",
  originAndDestination: true,
  warmTerminationOrigin: "WarmPool" as "WarmPool" | "AutoScalingGroup",
  victimOrder: "oldestFirst" as "oldestFirst" | "newestFirst",
  refreshRoundsHigh: "down" as "down" | "up",
  refreshWaitsForHooks: false,
  secondCancel: "ends" as "ends" | "ignored" | "refused",
  checkpointWaitsForHooks: true,
  skipMatchingComparesImages: true,
  resolvingNeedsSsmPermission: true,
  hookTimeFailsRefresh: false,
  filterIgnoresUnknownIds: true,
  deregisterIgnoresGoneTargets: true,
  throttleCode: "Throttling",
  maxPageSize: Number.POSITIVE_INFINITY,
  pendingMs: 0,
  terminatingMs: 0,
  proceedMs: 0,
  healthCheckMs: 0,
  launchRetryMs: 60_000,
};

export type Switches = typeof defaultSwitches;
