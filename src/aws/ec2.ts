import type { EC2 } from "@aws-sdk/client-ec2";
import type { Machine, TemplateRef, TemplateVersions } from "../core/fleet.ts";
import { type Account, lazily } from "./account.ts";
import { tagsOf } from "./shapes.ts";

export class Ec2 {
  readonly #account: Account;
  readonly #client: () => Promise<EC2>;

  constructor(account: Account) {
    this.#account = account;
    this.#client = lazily(async () => new (await import("@aws-sdk/client-ec2")).EC2(account.clientConfig()));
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
