import type { EC2 } from "@aws-sdk/client-ec2";
import type { Launches, Machine, TemplateRef, TemplateVersions } from "../core/model/fleet.ts";
import { type Account, lazily } from "./account.ts";
import { tagsOf } from "./shapes.ts";

/** Each is several kilobytes, and the controller holds a whole page in memory. */
const INSTANCES_PER_PAGE = 200;

function addressOf({
  id,
  name,
}: TemplateRef): { LaunchTemplateId: string } | { LaunchTemplateName: string | undefined } {
  return id ? { LaunchTemplateId: id } : { LaunchTemplateName: name };
}

export class Ec2 {
  readonly #account: Account;
  readonly #client: () => Promise<EC2>;

  constructor(account: Account, client?: EC2) {
    this.#account = account;
    this.#client = lazily(async () => client ?? new (await import("@aws-sdk/client-ec2")).EC2(account.clientConfig()));
  }

  async templateVersions({ id, name = "" }: TemplateRef): Promise<TemplateVersions> {
    const client = await this.#client();
    const reply = await this.#account.call("ec2:DescribeLaunchTemplates", () =>
      client.describeLaunchTemplates(id ? { LaunchTemplateIds: [id] } : { LaunchTemplateNames: [name] }),
    );
    const [template] = reply.LaunchTemplates ?? [];
    if (template === undefined) throw new Error(`launch template ${id ?? name} was not found`);
    return { latest: template.LatestVersionNumber ?? 1, default: template.DefaultVersionNumber ?? 1 };
  }

  async templateImage(template: TemplateRef, how?: "resolved"): Promise<string | undefined> {
    const client = await this.#client();
    // EC2 reads the parameter as the caller, so that is the permission which a denial has to name.
    const action = how === "resolved" ? "ssm:GetParameters" : "ec2:DescribeLaunchTemplateVersions";
    const reply = await this.#account.call(action, () =>
      client.describeLaunchTemplateVersions({
        ...addressOf(template),
        Versions: [template.version],
        ResolveAlias: how === "resolved",
      }),
    );
    return reply.LaunchTemplateVersions?.[0]?.LaunchTemplateData?.ImageId;
  }

  async addVersion(template: TemplateRef, ImageId: string): Promise<string> {
    const { version } = template;
    const client = await this.#client();
    const reply = await this.#account.call("ec2:CreateLaunchTemplateVersion", () =>
      client.createLaunchTemplateVersion({
        ...addressOf(template),
        SourceVersion: version,
        VersionDescription: `lastcall: version ${version} as it was, with ${ImageId}`,
        LaunchTemplateData: { ImageId },
      }),
    );
    return String(reply.LaunchTemplateVersion?.VersionNumber);
  }

  async instanceLaunches(groupName: string): Promise<Launches> {
    const client = await this.#client();
    // A filter's value takes wildcards, which a group's name may contain.
    const Filters = [{ Name: "tag:aws:autoscaling:groupName", Values: [groupName.replace(/[\\*?]/g, "\\$&")] }];
    const launches: Record<string, Launches[string]> = {};
    let NextToken: string | undefined;
    do {
      const page = await this.#account.call("ec2:DescribeInstances", () =>
        client.describeInstances({ Filters, MaxResults: INSTANCES_PER_PAGE, NextToken }),
      );
      for (const { InstanceId, ImageId, LaunchTime } of (page.Reservations ?? []).flatMap(
        ({ Instances = [] }) => Instances,
      ))
        if (InstanceId && ImageId && LaunchTime)
          launches[InstanceId] = { imageId: ImageId, atMs: LaunchTime.getTime() };
      NextToken = page.NextToken || undefined;
    } while (NextToken !== undefined);
    return launches;
  }

  async machine(instanceId: string): Promise<Machine | undefined> {
    const client = await this.#client();
    const reply = await this.#account.call("ec2:DescribeInstances", () =>
      client.describeInstances({ InstanceIds: [instanceId] }).catch((error: Error) => {
        if (error.name.startsWith("InvalidInstanceID.")) return undefined;
        throw error;
      }),
    );
    const instance = reply?.Reservations?.[0]?.Instances?.[0];
    if (instance === undefined) return undefined;
    const secondary = (instance.NetworkInterfaces ?? []).flatMap(({ PrivateIpAddress, Ipv6Addresses = [] }) => [
      PrivateIpAddress,
      ...Ipv6Addresses.map(({ Ipv6Address }) => Ipv6Address),
    ]);
    const addresses = [instance.PrivateIpAddress, ...secondary].flatMap((address) => address || []);
    return { state: instance.State?.Name ?? "", tags: tagsOf(instance.Tags), addresses };
  }
}
