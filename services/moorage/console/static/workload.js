// One workload: how it stands, its pods and devices, and its timeline.

import { h } from "./dom.js";
import { card, chip, empty, note, pager, start, table, time, toolbar } from "./parts.js";
import { linkTo, workloadLink } from "./place.js";
import { counted, roughly, sentence, size } from "./words.js";

const ROWS = 25, MOST_NAMED = 3;
const TITLES = {
  submitted: "Submitted", updated: "Changed", refused: "Could not start", reserved: "Quota reserved", admitted: "Admitted",
  resized: "Quota changed", placed: "Node chosen", withdrawn: "Placement withdrawn", bound: "Bound", evicted: "Evicted",
  released: "Quota released", finished: "Finished", overdue: "Overdue", promised: "Room reserved", unpromised: "Reservation lost",
};

export const title = ({ parts: [, kind, name] }) => `${kind}/${name}`;
export const load = ({ ask, parts: [namespace, kind, name], choices }) =>
  ask(`workloads/${kind}/${name}`, { offset: choices.offset, limit: ROWS }, namespace);

export function draw(data, { parts: [namespace, kind, name], choices, session }) {
  const [report] = data.workloads, [pod] = data.pods, ending = data.timeline.findLast(each => each.type === "finished" && !each.pod);
  const state = report?.state ?? data.members[0]?.state ?? ending?.reason ?? "Gone";
  const outcome = report ? data.outcome : pod ? pod.message || (pod.node ? `it is on node ${pod.node}` : "it can be placed")
    : data.members.length ? "it is in no queue" : "it is not in the cluster's queues now, so only its history is known";
  const eviction = data.timeline.findLast(each => each.type === "evicted");
  return [
    h("p.crumbs", h("a", { href: linkTo("workloads") }, "Workloads"), ` / ${namespace} / ${kind}`),
    toolbar([name, " ", chip(state)]),
    h("div.columns",
      h("div",
        card("", h("p.outcome", sentence(outcome)),
          report?.messageNow && !report.flavors.length && h("p.said", sentence(`if it were tried now: ${report.messageNow}`)),
          eviction && h("p.said", "It was evicted at ", time(eviction.time), ". ", evictor(eviction)),
          report && facts(report, data)),
        report?.flavors.length > 0 && card("Flavors", table([["Flavor", row => h("span.name", row.name), "lead"],
          ["What is in the way", row => sentence(row.reason) || "Nothing.", "widest"]], report.flavors)),
        data.workloads.length > 1 && card("Replicas", table([["Replica", row => h("a", { href: workloadLink(row) }, row.name), "lead"],
          ["State", row => chip(row.state)], ["Status", row => sentence(row.message), "widest"]], data.workloads)),
        card("Pods", data.total ? podTable(data, session) : empty("No pods", ["Pending", "Held", "Reserved"].includes(state) ? "They are made once it is admitted." : "It has none now."),
          pager(choices, ROWS, data.total))),
      card("Timeline", data.timeline.length ? h("ol.timeline", grouped(data.timeline).map(entry).reverse()) : empty("No events"),
        data.notes.map(text => h("p.said", note(sentence(text)))))),
  ];
}

function facts(report, { requests, labels }) {
  const { admission } = report, spans = admission?.topology ?? [];
  const pairs = [
    ["Starts", report.estimatedStart ? start(report) : report.whyNoEstimate && ["Unknown", report.whyNoEstimate !== report.message && note(sentence(report.whyNoEstimate))]],
    ["Position", report.position && number(report.position)],
    ["Queue", [h("a", { href: linkTo("queues", { search: report.clusterQueue }) }, report.clusterQueue), note(`LocalQueue ${report.localQueue}`)]],
    ["Size", [counted(report.pods, "pod"), note(size(requests))]],
    ["Priority", report.priority !== null && number(report.priority)],
    ["Age", report.ageSeconds !== null && roughly(report.ageSeconds)],
    ["Flavor", admission?.flavors.join(" + ")],
    ["Topology", spans.length > 0 && spans.map(span => h("div", Object.values(span.within).join(" / ") || span.topology, note(span.podSet)))],
  ];
  const own = Object.entries(labels).filter(([key]) => !key.endsWith("/queue-name"));
  return [h("dl.facts", pairs.filter(([, value]) => value).map(([label, value]) => h("div", h("dt", label), h("dd", value)))),
    own.length > 0 && h("p.labels", own.map(pair => h("a.filter", { href: linkTo("workloads", { search: pair.join("=").slice(0, 253) }) }, pair.join("="))))];
}

function podTable({ members, pods }, session) {
  const reasons = new Map(pods.map(pod => [pod.name, pod.message]));
  const node = name => session.allNamespaces ? h("a", { href: linkTo("nodes", { search: name }) }, name) : name;
  return table([
    ["Pod", pod => h("span.name", pod.name), "lead"],
    ["State", pod => chip(pod.state)],
    ["Node", pod => pod.node ? node(pod.node) : note(sentence(reasons.get(pod.name) || "none yet"))],
    ["Requests", pod => size(pod.requests)],
    members.some(pod => pod.devices.length) && ["Devices", pod => [...Map.groupBy(pod.devices, each => each.driver)].map(([driver, devices]) =>
      [devices.map(each => each.pool === pod.node ? each.device : `${each.pool}/${each.device}`).join(", "), note(driver)])],
    members.some(pod => pod.startedAt) && ["Started", pod => pod.startedAt && time(pod.startedAt), "whole"],
  ], members);
}

// What happened to several pods between two of the workload's own events is told once.
function grouped(moments) {
  const groups = [];
  let open = new Map();
  for (const moment of moments) {
    const key = `${moment.type} ${moment.reason}`;
    if (!moment.pod) open = new Map();
    if (moment.pod && open.has(key)) open.get(key).push(moment);
    else {
      groups.push([moment]);
      if (moment.pod) open.set(key, groups.at(-1));
    }
  }
  return groups;
}

function evictor({ by, byKind, message }) {
  const [namespace, name] = by?.split("/") ?? [], [before, ...after] = name ? sentence(message).split(by) : [];
  return after.length ? [before, h("a", { href: workloadLink({ namespace, kind: byKind, name }) }, by), after.join(by)] : sentence(message);
}

function entry(group) {
  const [moment] = group, nodes = [...new Set(group.map(each => each.node).filter(Boolean))];
  const others = nodes.length > MOST_NAMED ? ` and ${number(nodes.length - MOST_NAMED)} more` : "";
  const details = [
    moment.pod ? group.length > 1 ? counted(group.length, "pod") : moment.pod : moment.pods && counted(moment.pods, "pod"),
    nodes.length > 0 && `on ${nodes.slice(0, MOST_NAMED).join(", ")}${others}`,
    moment.flavors?.length && `on flavor ${moment.flavors.join("+")}`,
  ].filter(Boolean).join(" ");
  const heading = moment.type === "finished" ? moment.pod ? `${group.length > 1 ? "Pods" : "Pod"} ${moment.reason.toLowerCase()}` : moment.reason
    : TITLES[moment.type] ?? moment.type;
  return h("li", { "data-type": moment.type === "finished" ? moment.reason : moment.type },
    h("strong", heading), time(moment.time, true),
    h("p", details, moment.startsBy && [", to start by ", time(moment.startsBy)], details && moment.message && ". ", evictor(moment)));
}
