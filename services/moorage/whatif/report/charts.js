
// The report's charts. Each is a function of one run's data.

const data = JSON.parse(document.getElementById("data").textContent);
const END = Math.max(data.seconds, 1);
const [TICK, TICK_NAME] = END > 4 * 86400 ? [86400, "d"] : END > 3 * 3600 ? [3600, "h"] : END > 180 ? [60, "m"] : [1, "s"];
const MOST_STEPS = 800, NODE_ROWS = 40, NODE_COLUMNS = 120;
const WAIT_BINS = [[1, "none"], [60, "< 1m"], [600, "< 10m"], [1800, "< 30m"], [3600, "< 1h"], [4 * 3600, "< 4h"],
  [12 * 3600, "< 12h"], [86400, "< 1d"], [Infinity, "longer"]];

const timeAxis = () => ({ range: [0, END / TICK], ticksuffix: TICK_NAME, showgrid: false, zeroline: false });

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

// Quota is not shared between flavors, so each has a chart of its own. `level` is missing if this run lacks the flavor.
function usageChart(level, color, resource) {
  const steps = level?.steps ?? [], times = new Set([0, END, ...steps.map(step => Math.min(step[0], END))]);
  const edges = times.size <= MOST_STEPS ? [...times].sort((a, b) => a - b)
    : Array.from({ length: MOST_STEPS + 1 }, (_, index) => END * index / MOST_STEPS);
  const shared = { x: edges.map(at => at / TICK), mode: "lines", hoverinfo: "y+name" };
  const traces = [
    { ...shared, y: means(steps, 1, edges), name: "used", fill: "tozeroy", fillcolor: `${color}b0`, line: { shape: "hv", width: 0, color } },
    { ...shared, y: means(steps, 2, edges), name: "nominal quota", line: { shape: "hv", dash: "dash", width: 1.5, color: "#1c2733" } },
  ];
  const yaxis = { title: { text: short(unitOf(resource)) }, hoverformat: ",.4~r" };
  return { traces, top: largest(traces.flatMap(trace => trace.y)), layout: { height: 170, hovermode: "x unified", xaxis: timeAxis(), yaxis } };
}

function waitChart(workloads) {
  const counts = Array(WAIT_BINS.length + 1).fill(0);
  for (const { wait, cameRunning } of workloads) {
    if (!cameRunning) counts[wait === null ? WAIT_BINS.length : WAIT_BINS.findIndex(([limit]) => wait < limit)]++;
  }
  const bins = [...WAIT_BINS.map(bin => plain(bin[1])), "never"], color = [...WAIT_BINS.map(() => COLORS[0]), EVICTED];
  const chart = barChart(bins, [{ name: "", color, values: counts }], "workloads");
  const text = counts.map(count => count ? number(count) : "");
  Object.assign(chart.traces[0], { text, textposition: "outside", hoverinfo: "none", cliponaxis: false });
  Object.assign(chart.layout, { height: 200, showlegend: false });
  return chart;
}

// `workloads` has one for each name, or a hole where this run has none.
function timelineChart(names, workloads) {
  const kinds = [["waiting", WAITING], ["admitted", COLORS[0]], ["admitted, then evicted", EVICTED]];
  const spans = [];
  workloads.forEach((workload, row) => {
    if (!workload) return;
    const add = (kind, from, to, ...lines) => {
      const when = `${kinds[kind][0]}: ${duration(to - from)} from ${duration(from)}`;
      spans.push({ row, kind, from: from / TICK, to: to / TICK, lines: [workload.name, when, ...lines] });
    };
    let at = workload.arrival;
    for (const [start, end, flavors, eviction] of workload.stints) {
      if (start > at) add(0, at, start);
      add(eviction ? 2 : 1, start, end, flavors && `on ${flavors}`, eviction);
      at = end;
    }
    if ((workload.end ?? END) > at) add(0, at, workload.end ?? END);
  });
  const chart = spanChart(names, kinds, spans);
  chart.layout.xaxis = { ...timeAxis(), range: undefined, type: "linear" };
  return chart;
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
