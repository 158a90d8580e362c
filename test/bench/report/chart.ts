import { RACERS } from "../contenders/contender.ts";
import { type Results, summarize, type WorkloadResults } from "../results.ts";
import type { Workload } from "../workloads/workload.ts";
import { formatMedian } from "./format.ts";

const PANEL = { width: 440, height: 156, labelWidth: 124, barWidth: 210, rowHeight: 21 };
const HEADER_HEIGHT = 40;

function panel({ title, contenders }: Workload, results: WorkloadResults) {
  const bars = (contenders ?? RACERS).map((name) => ({ name, time: summarize(results[name], "seconds") }));
  const longest = Math.max(...bars.map(({ time }) => time?.max ?? 0));
  const x = (seconds: number) => Math.round(PANEL.labelWidth + (PANEL.barWidth * seconds) / longest);
  const rows = bars.map(({ name, time }, row) => {
    const y = 16 + row * PANEL.rowHeight;
    const label = `<text x="${PANEL.labelWidth - 8}" y="${y + 12}" text-anchor="end">${name}</text>`;
    if (!time) return `${label}<text x="${PANEL.labelWidth}" y="${y + 12}" fill="#6b7280">left out</text>`;
    const fill = name.startsWith("lastcall") ? "#2563eb" : "#b6bcc6";
    return [
      label,
      `<rect x="${x(0)}" y="${y}" width="${Math.max(1, x(time.median) - x(0))}" height="15" fill="${fill}"/>`,
      `<path d="M${x(time.min)} ${y + 7.5}H${x(time.max)}" stroke="#111827"/>`,
      `<text x="${x(time.max) + 6}" y="${y + 12}">${formatMedian(time)} s</text>`,
    ].join("");
  });
  const floor = summarize(results.lastcall, "floorSeconds");
  const bottom = 16 + bars.length * PANEL.rowHeight;
  const floorLine = floor ? `<path d="M${x(floor.median)} 10V${bottom}" stroke="#dc2626" stroke-dasharray="3"/>` : "";
  return [`<text font-weight="bold">${title}</text>`, ...rows, floorLine].join("\n");
}

/** One panel for each measured workload in which peers race. */
export function drawChart(workloads: Workload[], results: Results) {
  const races = workloads.filter(({ name }) => Object.keys(results[name]).length > 1);
  const panels = races.map((workload, index) => {
    const [x, y] = [16 + (index % 2) * PANEL.width, HEADER_HEIGHT + 16 + Math.floor(index / 2) * PANEL.height];
    return `<g transform="translate(${x} ${y})">\n${panel(workload, results[workload.name])}\n</g>`;
  });
  const size = `${2 * PANEL.width + 32} ${HEADER_HEIGHT + Math.ceil(races.length / 2) * PANEL.height}`;
  return `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${size}" font-family="sans-serif" font-size="13" fill="#111827">
<title>Time taken by each drainer</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="16" y="24" fill="#6b7280">Median time; shorter is better. Black line: fastest to slowest run. Red dashes: the floor. Each panel has its own scale.</text>
${panels.join("\n")}
</svg>
`;
}
