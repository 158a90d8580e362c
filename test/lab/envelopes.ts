import { randomUUID } from "node:crypto";
import { ACCOUNT, REGION } from "./aws/cloud.ts";

export function eventBridgeEvent(source: string, detailType: string, detail: object): string {
  return JSON.stringify({
    version: "0",
    id: randomUUID(),
    "detail-type": detailType,
    source,
    account: ACCOUNT,
    time: new Date().toISOString().replace(/\.\d+/, ""),
    region: REGION,
    resources: [],
    detail,
  });
}

/** A hook's direct message, as EventBridge would have delivered it. */
export function viaEventBridge(body: string): string {
  const { Service, Time, RequestId, AccountId, ...detail } = JSON.parse(body);
  const verb = detail.LifecycleTransition?.endsWith("LAUNCHING") ? "launch" : "terminate";
  return eventBridgeEvent("aws.autoscaling", `EC2 Instance-${verb} Lifecycle Action`, detail);
}

export function viaSns(body: string): string {
  return JSON.stringify({
    Type: "Notification",
    MessageId: randomUUID(),
    TopicArn: `arn:aws:sns:${REGION}:${ACCOUNT}:node-lifecycle`,
    Message: body,
    Timestamp: new Date().toISOString(),
  });
}
