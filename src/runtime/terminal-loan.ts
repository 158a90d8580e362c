let borrowers = 0;

/** While another program may be prompting on the terminal, nothing must be redrawn over it. */
export function isTerminalLent(): boolean {
  return borrowers > 0;
}

export async function lendTerminal<Value>(work: () => Promise<Value>): Promise<Value> {
  borrowers++;
  try {
    return await work();
  } finally {
    borrowers--;
  }
}
