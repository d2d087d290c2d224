"use strict";
// Each chart is a function from one run's data to plotly's traces and layout.

const data = JSON.parse(document.getElementById("data").textContent);
const END = Math.max(data.seconds, 1);
const [TICK, TICK_NAME] = END > 4 * 86400 ? [86400, "d"] : END > 3 * 3600 ? [3600, "h"] : END > 180 ? [60, "m"] : [1, "s"];
const COLORS = ["#3b7fc4", "#45a583", "#8d6cb8", "#d9a036", "#5bb5cf", "#c9719f", "#8a9a3c", "#8c7662"];
const WAITING = "#f0c36d", EVICTED = "#cf4f3e";
const MOST_STEPS = 800, NODE_ROWS = 40, NODE_COLUMNS = 120;
const WAIT_BINS = [[1, "none"], [60, "< 1m"], [600, "< 10m"], [1800, "< 30m"], [3600, "< 1h"], [4 * 3600, "< 4h"],
  [12 * 3600, "< 12h"], [86400, "< 1d"], [Infinity, "longer"]];

// plotly reads labels and hover text as a kind of HTML.
const plain = text => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const short = text => plain(text.length > 30 ? `${text.slice(0, 12)}…${text.slice(-17)}` : text);
const wrapped = text => (text.slice(0, 480).match(/.{1,60}(?:\s|$)|.{1,60}/gs) ?? []).map(plain).join("<br>");
const numbers = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const number = value => numbers.format(value);
const money = value => value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const sum = values => values.reduce((total, value) => total + value, 0);
const largest = values => values.reduce((most, value) => Math.max(most, value), 0);
const timeAxis = () => ({ range: [0, END / TICK], ticksuffix: TICK_NAME, showgrid: false, zeroline: false });

function duration(seconds) {
  if (seconds < 60) return `${number(seconds)}s`;
  const whole = Math.round(seconds);
  const parts = [[Math.floor(whole / 3600), "h"], [Math.floor(whole / 60) % 60, "m"], [whole < 3600 && whole % 60, "s"]];
  return parts.filter(([count]) => count).map(part => part.join("")).join("");
}

function unitOf(resource) {
  if (resource === "cpu") return "cores";
  return /^(memory|storage|ephemeral-storage|hugepages-.*)$/.test(resource) ? "GiB" : resource.split("/").pop();
}

// The mean of a step function between each edge and the next.
function means(steps, column, edges) {
  let index = 0, level = 0;
  const found = edges.slice(1).map((to, place) => {
    let at = edges[place], area = 0;
    for (; index < steps.length && steps[index][0] < to; index++) {
      area += level * (steps[index][0] - at);
      [at, level] = [steps[index][0], steps[index][column]];
    }
    return (area + level * (to - at)) / (to - edges[place]);
  });
  return [...found, found.at(-1)];
}

function usageChart(levels, flavors, resource) {
  const times = new Set([0, END, ...levels.flatMap(level => level.steps.map(step => Math.min(step[0], END)))]);
  const edges = times.size <= MOST_STEPS ? [...times].sort((a, b) => a - b)
    : Array.from({ length: MOST_STEPS + 1 }, (_, index) => END * index / MOST_STEPS);
  const x = edges.map(at => at / TICK), shared = { x, mode: "lines", hoverinfo: "y+name" };
  const quotas = levels.map(level => means(level.steps, 2, edges));
  const quota = edges.map((_, index) => sum(quotas.map(each => each[index])));
  const traces = levels.map(level => {
    const color = COLORS[flavors.indexOf(level.flavor) % COLORS.length];
    return { ...shared, y: means(level.steps, 1, edges), name: short(level.flavor), stackgroup: "used",
      fillcolor: `${color}b0`, line: { shape: "hv", width: 0, color } };
  });
  const top = largest(edges.map((_, index) => Math.max(quota[index], sum(traces.map(trace => trace.y[index])))));
  traces.push({ ...shared, y: quota, name: "nominal quota", line: { shape: "hv", dash: "dash", width: 1.5, color: "#1c2733" } });
  const yaxis = { title: { text: short(unitOf(resource)) }, hoverformat: ",.4~r" };
  return { traces, top, layout: { height: 170, hovermode: "x unified", xaxis: timeAxis(), yaxis } };
}

function waitChart(workloads) {
  const counts = Array(WAIT_BINS.length + 1).fill(0);
  for (const { wait, cameRunning } of workloads) {
    if (!cameRunning) counts[wait === null ? WAIT_BINS.length : WAIT_BINS.findIndex(([limit]) => wait < limit)]++;
  }
  const trace = {
    type: "bar", x: [...WAIT_BINS.map(bin => plain(bin[1])), "never"], y: counts, hoverinfo: "none", cliponaxis: false,
    text: counts.map(count => count ? number(count) : ""), textposition: "outside",
    marker: { color: [...WAIT_BINS.map(() => COLORS[0]), EVICTED] },
  };
  const layout = { height: 200, showlegend: false, xaxis: { type: "category" }, yaxis: { title: { text: "workloads" } } };
  return { traces: [trace], top: largest(counts), layout };
}

// `workloads` has one for each name, or a hole where this run has none.
function timelineChart(names, workloads) {
  const kinds = [["waiting", WAITING], ["admitted", COLORS[0]], ["admitted, then evicted", EVICTED]];
  const traces = kinds.map(([name, color]) => ({
    type: "bar", orientation: "h", name, marker: { color, line: { color, width: 1 } }, width: 0.65,
    x: [], y: [], base: [], hovertext: [], hoverinfo: "text",
  }));
  workloads.forEach((workload, row) => {
    if (!workload) return;
    const add = (trace, from, to, ...lines) => {
      trace.x.push((to - from) / TICK);
      trace.base.push(from / TICK);
      trace.y.push(row);
      const when = `${trace.name}: ${duration(to - from)} from ${duration(from)}`;
      trace.hovertext.push([workload.name, when, ...lines].filter(Boolean).map(wrapped).join("<br>"));
    };
    let at = workload.arrival;
    for (const [start, end, flavors, eviction] of workload.stints) {
      if (start > at) add(traces[0], at, start);
      add(traces[eviction ? 2 : 1], start, end, flavors && `on ${flavors}`, eviction);
      at = end;
    }
    if ((workload.end ?? END) > at) add(traces[0], at, workload.end ?? END);
  });
  const yaxis = { tickvals: names.map((_, row) => row), ticktext: names.map(short), range: [names.length - 0.5, -0.5], zeroline: false };
  const xaxis = { ...timeAxis(), range: undefined, type: "linear" };
  return { traces, layout: { height: 80 + 17 * names.length, barmode: "overlay", hovermode: "closest", showlegend: true, xaxis, yaxis } };
}

function nodeChart(run, names, resource) {
  const perRow = Math.ceil(names.length / NODE_ROWS), rows = Math.ceil(names.length / perRow), width = END / NODE_COLUMNS;
  const rowOf = new Map(names.map((name, index) => [name, Math.floor(index / perRow)]));
  const areas = presences => {
    const grid = Array.from({ length: rows }, () => Array(NODE_COLUMNS).fill(0));
    for (const [node, size, start, end] of presences) {
      const row = grid[rowOf.get(node)], amount = run.sizes[size][resource];
      if (!row || !amount) continue;
      for (let column = Math.floor(start / width); column < NODE_COLUMNS && column * width < end; column++) {
        row[column] += amount * (Math.min(end, (column + 1) * width) - Math.max(start, column * width));
      }
    }
    return grid;
  };
  const used = areas(run.pods);
  const z = areas(run.nodes).map((row, y) => row.map((offered, x) => offered > 0 ? used[y][x] / offered : null));
  const labels = z.map((_, row) => {
    const others = Math.min(perRow, names.length - row * perRow) - 1;
    return short(names[row * perRow]) + (others ? ` +${others}` : "");
  });
  const trace = {
    type: "heatmap", z, x0: width / TICK / 2, dx: width / TICK, zmin: 0, zmax: 1, ygap: 1, hoverongaps: false, hoverinfo: "text",
    hovertext: z.map((row, y) => row.map((share, x) => `${labels[y]}<br>${Math.round(share * 100)}% at ${duration(x * width)}`)),
    colorscale: [[0, "#eef3f8"], [0.5, "#86b3dc"], [1, "#16497e"]], colorbar: { tickformat: ".0%", thickness: 10, outlinewidth: 0 },
  };
  const yaxis = { tickvals: labels.map((_, row) => row), ticktext: labels, autorange: "reversed", showgrid: false, zeroline: false, ticks: "" };
  return { traces: [trace], layout: { height: 90 + 15 * rows, xaxis: timeAxis(), yaxis } };
}
