"use strict";
// What the report and the console share. A chart is plotly's traces and layout, and perhaps the `top` of its values.

const COLORS = ["#3b7fc4", "#45a583", "#8d6cb8", "#d9a036", "#5bb5cf", "#c9719f", "#8a9a3c", "#8c7662"];
const WAITING = "#f0c36d", EVICTED = "#cf4f3e";

// plotly reads labels and hover text as a kind of HTML.
const plain = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = text => plain(text.length > 30 ? `${text.slice(0, 12)}…${text.slice(-17)}` : text);
const wrapped = text => (text.slice(0, 480).match(/.{1,60}(?:\s|$)|.{1,60}/gs) ?? []).map(plain).join("<br>");
const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const number = value => numbers.format(value);
const money = value => value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const sum = values => values.reduce((total, value) => total + value, 0);
const largest = values => values.reduce((most, value) => Math.max(most, value), 0);

function duration(seconds) {
  if (seconds < 60) return `${number(seconds)}s`;
  const whole = Math.round(seconds);
  const parts = [[Math.floor(whole / 3600), "h"], [Math.floor(whole / 60) % 60, "m"], [whole < 3600 && whole % 60, "s"]];
  return parts.filter(([count]) => count).map(part => part.join("")).join("");
}

function unitOf(resource) {
  if (resource === "cpu") return "cores";
  return /^(memory|storage|ephemeral-storage|hugepages-.*|[^/]*\.memory)$/.test(resource) ? "GiB" : resource.split("/").pop();
}

// `series` have a name, a colour and a value for each of `x`. They are stacked.
function barChart(x, series, unit) {
  const traces = series.map(({ name, color, values }) => ({ type: "bar", x, y: values, name: short(name), marker: { color } }));
  const top = largest(x.map((_, index) => sum(series.map(each => each.values[index]))));
  const yaxis = { title: { text: short(unit) }, hoverformat: ",.2~f" };
  return { traces, top, layout: { barmode: "stack", xaxis: { type: "category" }, yaxis } };
}

// A row for each name. `kinds` are pairs of a name and a colour. A span has a row, the index of its kind, a start and an
// end on the x axis, and the lines to show beside the pointer.
function spanChart(names, kinds, spans, rowHeight = 17) {
  const traces = kinds.map(([name, color], kind) => {
    const own = spans.filter(span => span.kind === kind);
    return {
      type: "bar", orientation: "h", name, marker: { color, line: { color, width: 1 } }, width: 0.65, hoverinfo: "text",
      x: own.map(span => span.to - span.from), base: own.map(span => span.from), y: own.map(span => span.row),
      hovertext: own.map(span => span.lines.filter(Boolean).map(wrapped).join("<br>")),
    };
  });
  const yaxis = { tickvals: names.map((_, row) => row), ticktext: names.map(short), range: [names.length - 0.5, -0.5], zeroline: false };
  return { traces, layout: { height: 80 + rowHeight * names.length, barmode: "overlay", hovermode: "closest", showlegend: true, yaxis } };
}

// Draws it, or draws it again. Charts that are given the same `top` have the same scale.
function drawChart(frame, chart, top = chart.top) {
  const yaxis = { automargin: true, ticklabelstandoff: 4, gridcolor: "#e8ecf1", fixedrange: true, ...chart.layout.yaxis };
  if ("top" in chart) yaxis.range = [0, (top || 1) * 1.15];
  Plotly.react(frame, chart.traces, {
    margin: { l: 50, r: 14, t: 24, b: 26 }, font: { family: "system-ui, sans-serif", size: 11, color: "#566573" },
    legend: { orientation: "h", x: 1, xanchor: "right", y: 1, yanchor: "bottom", traceorder: "normal" },
    hoverlabel: { namelength: -1 }, ...chart.layout, yaxis,
  }, { displayModeBar: false, responsive: true });
}
