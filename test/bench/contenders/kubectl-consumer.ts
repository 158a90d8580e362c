// Usage: kubectl-consumer.ts QUEUE_URL WORKERS
// The drainer that a team writes in an afternoon: for each message, `kubectl drain`, then complete the hook.
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { AutoScaling } from "@aws-sdk/client-auto-scaling";
import { EC2 } from "@aws-sdk/client-ec2";
import { type Message, SQS } from "@aws-sdk/client-sqs";

const DRAIN_FLAGS = ["--ignore-daemonsets", "--delete-emptydir-data", "--force"];

const [QueueUrl, workers] = process.argv.slice(2);
const [sqs, ec2, autoScaling] = [new SQS(), new EC2(), new AutoScaling()];

async function drain(instanceId: string) {
  const { Reservations } = await ec2.describeInstances({ InstanceIds: [instanceId] });
  const node = Reservations?.[0].Instances?.[0].PrivateDnsName;
  if (node) await promisify(execFile)("kubectl", ["drain", node, ...DRAIN_FLAGS]);
}

async function handle({ Body = "{}", ReceiptHandle }: Message) {
  const { detail, EC2InstanceId, AutoScalingGroupName, LifecycleHookName, LifecycleActionToken } = JSON.parse(Body);
  const instanceId = EC2InstanceId ?? detail?.["instance-id"];
  if (instanceId) await drain(instanceId);
  if (LifecycleActionToken) {
    const action = { AutoScalingGroupName, LifecycleHookName, LifecycleActionToken };
    await autoScaling.completeLifecycleAction({ ...action, LifecycleActionResult: "CONTINUE" });
  }
  await sqs.deleteMessage({ QueueUrl, ReceiptHandle });
}

async function retryAtOnce({ ReceiptHandle }: Message, error: unknown) {
  console.error(error);
  await sqs.changeMessageVisibility({ QueueUrl, ReceiptHandle, VisibilityTimeout: 1 });
}

const busy = new Set<Promise<unknown>>();
for (;;) {
  if (busy.size >= Number(workers)) await Promise.race(busy);
  const { Messages = [] } = await sqs.receiveMessage({
    QueueUrl,
    MaxNumberOfMessages: Math.min(10, Number(workers) - busy.size),
    WaitTimeSeconds: 20,
    VisibilityTimeout: 900,
  });
  for (const message of Messages) {
    const work: Promise<unknown> = handle(message)
      .catch((error) => retryAtOnce(message, error))
      .finally(() => busy.delete(work));
    busy.add(work);
  }
}
