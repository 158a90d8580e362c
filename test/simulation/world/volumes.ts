import { SECOND } from "./clock.ts";
import type { ApiServer } from "./cluster.ts";

const DETACH_MS = 10 * SECOND;

export const volumeOf = (claimName: string) => `volume-${claimName}`;

/** A pod's volumes attach when it is bound, and detach some time after it has gone. */
export function attachVolumes(api: ApiServer) {
  api.pods.listeners.add(({ before, after }) => {
    for (const volumeName of (after ?? before)?.claimNames.map(volumeOf) ?? []) {
      if (after?.nodeName && !before?.nodeName) api.attachments.create({ nodeName: after.nodeName, volumeName });
      const attachment = api.attachments.all().find((each) => each.volumeName === volumeName);
      if (attachment && !after) api.later(DETACH_MS, () => api.attachments.remove(attachment.uid));
    }
  });
}
