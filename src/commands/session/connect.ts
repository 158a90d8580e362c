import { Account, type AwsOptions } from "../../aws/account.ts";
import { type CallObserver, UsageError } from "../../core/model/errors.ts";
import type { QueueRef } from "../../core/model/queue-ref.ts";

/** A hook can only send to a queue in its own region, so the queue's region is the groups' too. */
export function connectToAws(flags: AwsOptions & { queueUrl?: QueueRef | undefined }, observe: CallObserver): Account {
  const queueRegion = flags.queueUrl?.region;
  if (flags.region && queueRegion && flags.region !== queueRegion) {
    throw new UsageError(`--region is ${flags.region}, but the queue is in ${queueRegion}; they must be the same`);
  }
  return new Account({ ...flags, region: flags.region ?? queueRegion }, observe);
}
