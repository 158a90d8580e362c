export interface Pace {
  step: number;
  /** Between two steps of one pool. The pools' steps are spread evenly over it. */
  intervalMs: number;
  maxJoining: number;
  joinTimeoutMs: number;
}

export interface Goal extends Pace {
  targets: ReadonlyMap<string, number>;
  shrinksOnRemoval: boolean;
}

export interface PoolProgress {
  name: string;
  target: number;
  size: number;
  ready: number;
  joining: number;
  failed: number;
}
