// Usage and cost, by team, user, workload and day.

import { chartFrame, h } from "./dom.js";
import { card, empty, menu, meter, notices, pager, table, tabs, tiles, toolbar } from "./parts.js";
import { linkTo } from "./place.js";
import { byScarcity, clock, hours, hoursOf } from "./words.js";

const ROWS = 50, MOST_SERIES = 7, LATE = 50, DAY = 86400e3;
const GROUPS = [["", "Team"], ["namespace", "Namespace"], ["user", "User"], ["workload", "Workload"], ["flavor", "Flavor"], ["day", "Day"]];

export const title = () => "Usage";
// Sums over a month are not worth making again at every change.
export const secondsBetweenLoads = 15;

export async function load({ ask, choices, session }) {
  if (!session.history) return null;
  const period = { from: choices.from, to: choices.to };
  const days = await ask("usage", { ...period, by: "day", limit: 10000 }), resources = byScarcity(Object.keys(days.hours));
  // Kubernetes does not record who made an object, so a user is whatever a label says.
  const label = choices.label || (days.labelKeys.find(key => /(^|[/._-])(user|username|owner)$/i.test(key)) ?? "user");
  const by = choices.by === "user" ? `label:${label}` : choices.by || "queue";
  const measure = resources.includes(choices.measure) ? choices.measure : days.cost > 0 || !resources.length ? "cost" : resources[0];
  // There are too many workloads to give each a colour.
  const series = by === "workload" || by === "day" ? "queue" : by;
  const [groups, daily] = await Promise.all([
    ask("usage", { ...period, by, sort: by === "day" ? "" : measure, offset: choices.offset, limit: ROWS }),
    ask("usage", { ...period, by: `${series},day`, sort: measure, limit: 10000 })]);
  return { by, label, series, measure, resources, days, groups, daily };
}

export function draw(data, { choices }) {
  if (!data) return [toolbar("Usage"), card("", empty("Usage needs Kafka", "Only Kafka keeps history. Run Moorage, or this console, with ", h("code", "--bus kafka://HOST:PORT"), "."))];
  const { by, measure, resources, days, groups } = data, value = row => measure === "cost" ? row.cost : row.hours[measure] ?? 0;
  const field = (label, name, text, more) => h("label", label, h("input", { name, value: text, ...more }));
  const top = largest(groups.usage.map(value)), heading = GROUPS.find(([each]) => each === (choices.by ?? ""))?.[1] ?? by;
  const today = { max: new Date(clock.now).toISOString().slice(0, 10), type: "date" };
  return [
    toolbar("Usage", field("From", "from", days.from, today), field("To", "to", days.to, today),
      menu("Show", "measure", measure, [...days.cost > 0 || !resources.length ? [["cost", "Cost"]] : [], ...resources.map(name => [name, hoursOf(name)])])),
    notices([...new Set([...days.notes, ...groups.notes]), ...lateness(days.behind)]),
    tiles(["Cost", money(days.cost)], ...resources.slice(0, 3).map(name => [hoursOf(name), hours(days.hours[name])])),
    card("",
      h("div.bar", tabs("Group by", "by", choices.by ?? "", GROUPS), choices.by === "user" && menu("Label", "label", data.label, [...new Set([data.label, ...days.labelKeys])].map(key => [key, key]))),
      !groups.total ? empty("No usage in these days", "Work counts from when it is admitted, by days in UTC.") : [
        chartFrame(chartOf(data, value), "Usage for each day"),
        table([
          [heading, row => nameOf(by, row[by]), "lead"],
          ["", row => meter([["used", value(row)]], top, `${number(100 * value(row) / (value(groups) || 1))}% of all`), "wide"],
          ...resources.slice(0, 4).map(name => [hoursOf(name), row => hours(row.hours[name] ?? 0), "number"]),
          ["Cost", row => money(row.cost), "number"],
        ], groups.usage)],
      pager(choices, ROWS, groups.total)),
  ];
}

// On a busy cluster both are always a few behind.
const lateness = ({ auditEvents, stateOffsets }) => [
  auditEvents > LATE && `the accountant is ${number(auditEvents)} events behind, so recent usage is missing here`,
  stateOffsets > LATE && `the auditor is ${number(stateOffsets)} offsets behind, so recent usage is missing here`].filter(Boolean);

const nameOf = (by, name) => !name ? h("span.faint", "None") : by === "workload" ? h("a.name", { href: linkTo(`workloads/${name}`) }, name) : h("span.name", name);

function chartOf({ series: by, measure, days, daily }, value) {
  const first = Date.parse(days.from), count = (Date.parse(days.to) - first) / DAY + 1;
  const dates = Array.from({ length: count }, (_, index) => new Date(first + index * DAY).toISOString().slice(0, 10));
  const byDate = rows => {
    const values = new Map(rows.map(row => [row.day, value(row)]));
    return dates.map(date => values.get(date) ?? 0);
  };
  const all = [...Map.groupBy(daily.usage, row => row[by])].map(([name, rows]) => ({ name: name || "none", values: byDate(rows) }));
  const series = all.sort((a, b) => sum(b.values) - sum(a.values)).slice(0, MOST_SERIES).map((each, index) => ({ ...each, color: COLORS[index] }));
  if (all.length > MOST_SERIES) {
    const rest = byDate(days.usage).map((total, index) => Math.max(total - sum(series.map(each => each.values[index])), 0));
    series.push({ name: "others", color: "#b8c2cc", values: rest });
  }
  const chart = barChart(dates, series, measure === "cost" ? "cost" : hoursOf(measure));
  const xaxis = { type: "date", tickformat: "%b %-d", dtick: count < 8 ? DAY : undefined, fixedrange: true };
  Object.assign(chart.layout, { height: 260, showlegend: true, hovermode: "x unified", xaxis, bargap: count < 5 ? 0.6 : 0.2 });
  return chart;
}
