export function complain(line: string): void {
  console.error(`lastcall: ${line}`);
}
