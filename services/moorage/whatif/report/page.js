
// The sections. Users' text enters the document only as text nodes.

const runs = data.runs;
for (const run of runs) {
  run.queues = new Map(run.queues.map(queue => [queue.name, queue]));
  run.workloads = run.workloads.map(([name, queue, arrival, wait, cameRunning, end, stints]) =>
    ({ name, queue, arrival, wait, cameRunning, end, stints, evictions: stints.filter(stint => stint[3]).length }));
  // A Job and a pod may have one name.
  const seen = new Map();
  run.byKey = new Map(run.workloads.map(workload => {
    seen.set(workload.name, (seen.get(workload.name) ?? 0) + 1);
    return [`${workload.name} ${seen.get(workload.name)}`, workload];
  }));
}
const inAnyRun = pick => [...new Set(runs.flatMap(pick))];
const byName = new Intl.Collator("en", { numeric: true }).compare;
const queueNames = inAnyRun(run => [...run.queues.keys()]).sort(byName);
const allLevels = runs.flatMap(run => [...run.queues.values()].flatMap(queue => queue.levels));
const flavors = [...new Set(allLevels.map(level => level.flavor))];
const queueChoice = document.getElementById("queue"), resourceChoice = document.getElementById("resource");
const queueTitle = name => name || "(no queue)";
const chosen = queue => queueChoice.selectedIndex === 0 || queue === queueChoice.value;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className && { className });
  made.append(...children);
  return made;
}

const button = (text, onclick, disabled = false) => Object.assign(element("button", "", text), { onclick, disabled });
const empty = (text, search = "") => element("p", "empty", search ? "Nothing matches." : text);
const sides = make => element("div", "sides", ...runs.map((run, index) => element("div", "", ...make(run, index))));
const heading = (run, ...more) => [...more, ...(runs.length > 1 ? [run.title] : [])].map((text, index) => index ? ` · ${text}` : text);

// One chart for each run, on the same scales.
function plot(body, charts, ...title) {
  const frames = charts.map(() => element("div", "chart")), top = largest(charts.map(chart => chart.top ?? 0));
  body.append(sides((run, index) => [element("h3", "", ...heading(run, ...title)), frames[index]]));
  charts.forEach((chart, index) => drawChart(frames[index], chart, top));
}

// Returns how to draw it afresh. `draw` gets the body, the search text, and a function that gives a list's current page.
function section(id, draw) {
  const root = document.getElementById(id), body = root.querySelector(".body");
  let first = 0;
  const paged = (items, size) => {
    const turn = step => () => { first += step; redraw(); }, last = Math.min(first + size, items.length);
    root.querySelector("nav").replaceChildren(...(items.length <= size ? [] : [
      `${number(first + 1)}–${number(last)} of ${number(items.length)}`,
      button("Previous", turn(-size), first === 0), button("Next", turn(size), last === items.length),
    ]));
    return items.slice(first, last);
  };
  const redraw = () => {
    // Its height is kept meanwhile, or the page would jump.
    body.style.minHeight = `${body.offsetHeight}px`;
    body.querySelectorAll(".chart").forEach(chart => Plotly.purge(chart));
    body.replaceChildren();
    draw(body, root.querySelector("input")?.value.trim().toLowerCase() ?? "", paged);
    body.style.minHeight = "";
  };
  return root.oninput = () => { first = 0; redraw(); };
}

function drawSummary(body) {
  const tile = (value, label) => element("div", "tile", element("b", "", value), element("span", "", label));
  body.append(sides(run => {
    const queues = [...run.queues.values()].filter(queue => chosen(queue.name));
    const total = (field, spell = number) => spell(sum(queues.map(queue => queue.figures[field])));
    return [element("h2", "", run.title), element("div", "tiles",
      tile(duration(run.seconds), run.atRest ? "until all was at rest" : "until it was stopped"),
      tile(total("workloads"), "workloads"), tile(total("neverStarted"), "never started"),
      tile(total("evictions"), "evictions"), tile(total("cost", money), "cost"))];
  }));
}

// The column of figures by which the last run's queues are sorted, largest first. Without one, by name.
let sortedBy = -1;

function drawQueues(body, search, paged) {
  const resource = resourceChoice.value;
  const wait = field => figures => figures[field] ?? (figures.neverStarted ? Infinity : null);
  const spellWait = seconds => seconds === Infinity ? "never" : duration(seconds);
  // Each has a heading, a value, how that reads, and whether less is better.
  const columns = [
    ["Workloads", figures => figures.workloads, number, false],
    ["Median wait", wait("medianWaitSeconds"), spellWait, true],
    ["95th percentile", wait("p95WaitSeconds"), spellWait, true],
    ["Never started", figures => figures.neverStarted, number, true],
    [`${resource} used`, figures => figures.utilisation[resource], share => `${Math.round(share * 100)}%`, false],
    ["Evictions", figures => figures.evictions, number, true],
    ["Cost", figures => figures.cost, money, true],
  ];
  const cell = (name, [, read, spell, ranked]) => {
    const values = runs.map(run => run.queues.has(name) ? read(run.queues.get(name).figures) ?? null : null);
    const [before, after = before] = values.map(value => value === null ? "–" : spell(value));
    if (before === after) return element("td", "", before);
    const verdict = !ranked || values.includes(null) ? "" : values[1] < values[0] ? "better" : "worse";
    return element("td", "", `${before} → `, element("span", verdict, after));
  };
  const choose = name => () => { queueChoice.selectedIndex = queueNames.indexOf(name) + 1; drawAll(); };
  const weight = name => {
    const figures = runs.at(-1).queues.get(name)?.figures;
    return Math.min((figures && columns[sortedBy]?.[1](figures)) ?? -1, Number.MAX_VALUE);
  };
  const sorter = (text, index) => element("th", index - 1 === sortedBy ? "sorted" : "",
    button(text, () => { sortedBy = index - 1; document.getElementById("queues").oninput(); }));
  const matching = queueNames.filter(name => chosen(name) && name.includes(search));
  const names = paged(matching.sort((a, b) => weight(b) - weight(a)), 12);
  body.append(!names.length ? empty("No queues.", search) : element("table", "",
    element("tr", "", ...["ClusterQueue", ...columns.map(column => column[0])].map(sorter)),
    ...names.map(name => element("tr", "", element("td", "", button(queueTitle(name), choose(name))),
      ...columns.map(column => cell(name, column))))));
}

function drawUsage(body, search, paged) {
  const resource = resourceChoice.value;
  const levels = (run, name) => (run.queues.get(name)?.levels ?? []).filter(level => level.resource === resource);
  const pairs = paged(queueNames.filter(chosen).flatMap(name =>
    inAnyRun(run => levels(run, name).map(level => level.flavor)).map(flavor => [name, flavor])), 3);
  for (const [name, flavor] of pairs) {
    const color = COLORS[flavors.indexOf(flavor) % COLORS.length];
    const chart = run => usageChart(levels(run, name).find(level => level.flavor === flavor), color, resource);
    plot(body, runs.map(chart), name, `flavor ${flavor}`);
  }
  if (!pairs.length) body.append(empty("No queue has quota for this resource."));
}

function drawWaits(body) {
  const lists = runs.map(run => run.workloads.filter(workload => chosen(workload.queue)));
  if (lists.some(list => list.length)) plot(body, lists.map(waitChart));
  else body.append(empty("No queued workloads."));
}

const workloadRows = inAnyRun(run => [...run.byKey.keys()]).map(key => runs.map(run => run.byKey.get(key)));

function drawTimeline(body, search, paged) {
  const weigh = [workload => -workload.arrival, workload => workload.wait ?? 2 * END, workload => workload.evictions][
    document.querySelector("#timeline select").selectedIndex];
  const weighed = workloadRows.filter(row => row.some(each => each && chosen(each.queue) && each.name.includes(search)))
    .map(row => [Math.max(...row.filter(Boolean).map(weigh)), row]);
  const rows = paged(weighed.sort((a, b) => b[0] - a[0]), 30).map(([, row]) => row);
  if (!rows.length) return body.append(empty("No queued workloads.", search));
  const names = rows.map(row => row.find(Boolean).name), shown = rows.flat().filter(Boolean);
  const charts = runs.map((_, index) => timelineChart(names, rows.map(row => row[index])));
  const from = Math.min(...shown.map(each => each.arrival)), to = Math.max(from + 1, ...shown.map(each => each.end ?? END));
  for (const chart of charts) chart.layout.xaxis.range = [from / TICK, to / TICK];
  plot(body, charts);
}

function drawNodes(body, search) {
  const resource = resourceChoice.value;
  const names = inAnyRun(run => run.nodes.filter(([, size]) => run.sizes[size][resource]).map(([name]) => name))
    .filter(name => name.includes(search)).sort(byName);
  if (names.length) plot(body, runs.map(run => nodeChart(run, names, resource)));
  else body.append(empty("No node has this resource.", search));
}

function drawWaiting(body, search, paged) {
  const lists = runs.map(run => run.waiting.filter(([queue]) => chosen(queue))
    .map(([queue, why, names]) => [queue, why, why.toLowerCase().includes(search) ? names : names.filter(name => name.includes(search))])
    .filter(([, , names]) => names.length));
  const places = paged([...Array(largest(lists.map(list => list.length))).keys()], 10);
  const reason = ([queue, why, names]) => element("div", "reason",
    element("b", "", `${number(names.length)} in ${queue || "no queue"}: `), why || "no reason was given",
    element("p", "note", names.slice(0, 6).join(", ") + (names.length > 6 ? ` and ${number(names.length - 6)} more` : "")));
  body.append(sides((run, index) => [element("h3", "", ...heading(run)),
    ...(lists[index].length ? places.map(place => lists[index][place]).filter(Boolean).map(reason) : [empty("Nothing waits.", search)])]));
}

const sections = Object.entries({
  summary: drawSummary, queues: drawQueues, usage: drawUsage, waits: drawWaits,
  timeline: drawTimeline, nodes: drawNodes, waiting: drawWaiting,
}).map(([id, draw]) => section(id, draw));
const drawAll = () => sections.forEach(draw => draw());

// What queues ration comes first, and of that a resource such as GPUs, which is the likeliest to be scarce.
const rationed = allLevels.map(level => level.resource);
const resources = new Set([...rationed.filter(name => name.includes("/")), ...rationed, "cpu",
  ...runs.flatMap(run => run.sizes.flatMap(Object.keys))]);
queueChoice.append(new Option("All"), ...queueNames.map(name => new Option(queueTitle(name), name)));
resourceChoice.append(...[...resources].map(name => new Option(name, name)));
queueChoice.onchange = resourceChoice.onchange = drawAll;
drawAll();
