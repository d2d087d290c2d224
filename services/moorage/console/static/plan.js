// The plan ahead: when running work ends, and when waiting work starts.

import { chartFrame, h } from "./dom.js";
import { card, chip, empty, filters, named, noMatch, pager, searchBox, start, table, tiles, toolbar } from "./parts.js";
import { linkTo, linkWith } from "./place.js";
import { roughly, size, timeOf } from "./words.js";

const ROWS = 20, HOUR = 3600e3;
const KINDS = [["running, to its limit", COLORS[0]], ["running, no limit", "#a9c7e6"], ["waiting", WAITING],
  ["likely run", COLORS[1]], ["reserved run", COLORS[2]]];

export const title = () => "Plan";
export const load = ({ ask, choices: { queue, search, offset } }) => ask("plan", { queue, search, offset, limit: ROWS });

export function draw(data, { choices }) {
  const total = Math.max(data.totalRunning, data.totalStarting);
  const unknown = h("a", { href: linkTo("workloads", { state: "waiting", queue: choices.queue }) }, number(data.totalUnknown));
  return [
    toolbar("Plan", filters(choices, { queue: "ClusterQueue" }), searchBox(choices, "Find by name, queue or label")),
    tiles(["Running", number(data.totalRunning)], ["Waiting, with a start time", number(data.totalStarting)],
      ["Waiting, start unknown", data.totalUnknown ? unknown : "0"]),
    card("", data.running.length + data.starting.length ? chartFrame(chartOf(data), "When running work ends and waiting work starts")
      : choices.search || choices.queue ? noMatch() : empty("Nothing is planned", "Running work appears here, and waiting work once its start can be told from the limits on run time."),
    pager(choices, ROWS, total)),
    data.starting.length > 0 && card("Next to start", table([
      ["Workload", named, "lead"], ["Queue", row => h("a", { href: linkWith({ queue: row.clusterQueue }) }, row.clusterQueue)],
      ["Size", row => size(row.requests)], ["Starts", start], ["Runs for", row => row.lastsSeconds === null ? "No limit" : `up to ${roughly(row.lastsSeconds)}`],
      data.starting.some(row => row.reserved) && ["Room", row => row.reserved && chip("Reserved")],
    ], data.starting)),
  ];
}

function chartOf({ now: nowText, running, starting }) {
  const now = Date.parse(nowText), runEnd = row => Date.parse(row.estimatedStart) + 1000 * row.lastsSeconds;
  const known = [...running.filter(row => row.endsBy).map(row => Date.parse(row.endsBy)), ...starting.map(runEnd)];
  const ahead = Math.max(largest(known) - now, HOUR / 4) * 1.08, left = now - ahead / 8, right = now + ahead;
  // plotly knows no time zones, so it is given times that read as local ones in UTC.
  const local = time => time - new Date(time).getTimezoneOffset() * 60e3, spans = [], rows = [...running, ...starting];
  const names = rows.map(row => `${row.namespace}/${row.name}`);
  rows.forEach((each, row) => {
    const add = (kind, from, to, line) => spans.push({ row, kind, from: local(from), to: local(to), lines: [names[row], size(each.requests), line] });
    if ("admittedAt" in each) {
      const from = Math.max(Date.parse(each.admittedAt), left);
      return each.endsBy ? add(0, from, Math.max(Date.parse(each.endsBy), now), `ends by ${timeOf(each.endsBy)}`) : add(1, from, right, "has no limit on its run time");
    }
    const from = Math.max(Date.parse(each.estimatedStart), now), line = `starts about ${timeOf(each.estimatedStart)}, and by ${timeOf(each.latestStart)}`;
    add(2, now, from, line);
    add(each.reserved ? 4 : 3, from, each.lastsSeconds === null ? right : from + 1000 * each.lastsSeconds, line);
  });
  const chart = spanChart(names, KINDS, spans, 22);
  const mark = { x0: local(now), x1: local(now), yref: "paper", y0: 0, y1: 1, type: "line", line: { color: "#1c2733", width: 1, dash: "dot" } };
  // On a narrow screen the legend takes several lines, and there is no room for namespaces.
  const isNarrow = innerWidth < 760;
  if (isNarrow) chart.layout.yaxis.ticktext = rows.map(row => short(row.name));
  Object.assign(chart.layout, { shapes: [mark], margin: { l: 50, r: 14, t: 30, b: 40 }, height: chart.layout.height + (isNarrow ? 80 : 20) });
  chart.layout.xaxis = { type: "date", range: [local(left), local(right)], gridcolor: "#e8ecf1", showgrid: true, fixedrange: true };
  return chart;
}
