import type { Summary } from "../results.ts";

export const format = (value: number) =>
  value.toLocaleString("en", { maximumFractionDigits: value >= 100 ? 0 : value >= 10 ? 1 : 2 });

export const formatMedian = ({ median, isLowerBound }: Summary) =>
  `${isLowerBound ? "more than " : ""}${format(median)}`;

export function markdownTable(head: string[], rows: string[][]) {
  return [head, head.map(() => "---"), ...rows].map((cells) => `| ${cells.join(" | ")} |`).join("\n");
}
