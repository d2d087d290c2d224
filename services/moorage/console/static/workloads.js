// Pending and running work.

import { h } from "./dom.js";
import { card, chip, empty, filters, named, noMatch, note, pager, searchBox, start, table, tabs, toolbar } from "./parts.js";
import { linkWith } from "./place.js";
import { counted, roughly, sentence, size } from "./words.js";

const ROWS = 50;

export const title = () => "Workloads";

export function load({ ask, choices: { state, queue, node, search, offset } }) {
  return ask("workloads", { state, queue, node, search, offset, limit: ROWS });
}

export function draw(data, { choices }) {
  const state = choices.state ?? "", count = value => h("small", number(value));
  const rows = data.workloads.map((row, index) => ({ ...row, requests: data.requests[index] }));
  return [
    toolbar("Workloads", searchBox(choices, "Find by name, queue or label")),
    card("",
      h("div.bar", tabs("State", "state", state, [["", "All", count(data.waiting + data.running + data.held)],
        ["waiting", "Waiting", count(data.waiting)], ["running", "Running", count(data.running)],
        ...data.held || state === "held" ? [["held", "On hold", count(data.held)]] : []]),
      filters(choices, { queue: "ClusterQueue", node: "Node" })),
      data.total ? table([
        ["Workload", named, "lead"],
        ["State", row => chip(row.state)],
        ["Queue", row => [row.clusterQueue ? h("a", { href: linkWith({ queue: row.clusterQueue }) }, row.clusterQueue) : row.localQueue,
          row.position && note(`position ${number(row.position)}`)], "whole"],
        ["Size", row => [counted(row.pods, "pod"), note(size(row.requests))], "whole"],
        rows.some(row => row.ageSeconds !== null) && ["Age", row => roughly(row.ageSeconds), "whole"],
        rows.some(row => row.estimatedAt && row.state !== "Held") && ["Starts", row => row.state !== "Held" && start(row), "whole"],
        ["Status", row => h("span.reason", { title: reason(row) }, reason(row)), "wide"],
      ], rows) : nothing(choices),
      pager(choices, ROWS, data.total)),
  ];
}

function reason({ state, message, behind, admission }) {
  if (behind) return `It is behind ${behind} in a StrictFIFO queue.`;
  const flavors = admission?.flavors.length ? ` on flavor ${admission.flavors.join("+")}` : "";
  return sentence(message) || `${state === "Admitted" ? "Admitted" : "It can start"}${flavors}.`;
}

function nothing({ state, search, queue, node }) {
  if (search || queue || node) return noMatch();
  const title = { waiting: "Nothing is waiting", running: "Nothing is running", held: "Nothing is on hold" }[state] ?? "No workloads";
  return empty(title, "A Job with the label ", h("code", "moorage.dev/queue-name"), " appears here as soon as it is created.");
}
