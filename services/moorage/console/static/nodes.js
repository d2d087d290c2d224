// Nodes by rack, with what is used, reserved and free.

import { h } from "./dom.js";
import { card, chip, empty, legend, menu, meter, noMatch, note, pager, searchBox, table, tiles, toolbar } from "./parts.js";
import { linkTo, linkWith } from "./place.js";
import { byScarcity, counted, figure, unit } from "./words.js";

const NODES = 1000, MOST_LISTED = 100;

export const title = () => "Nodes";
export const load = ({ ask, choices: { search, by, offset } }) => ask("nodes", { search, by, offset, limit: NODES }, "");

export function draw(data, { choices }) {
  const resources = byScarcity(Object.keys(data.all.allocatable));
  const resource = resources.includes(choices.resource) ? choices.resource : resources[0];
  const of = (room, field) => room[field][resource] ?? 0, said = (room, field) => figure(resource, of(room, field));
  const words = room => `${said(room, "used")} used, ${said(room, "reserved")} reserved and ${said(room, "free")} free of ${said(room, "allocatable")}`;
  const bar = room => meter([["used", of(room, "used")], ["kept", of(room, "reserved")],
    ["out", Math.max(of(room, "allocatable") - sum(["used", "reserved", "free"].map(field => of(room, field))), 0)]], of(room, "allocatable"), words(room));
  const workOn = node => linkTo("workloads", { node: node.name, namespace: "" });
  const height = (node, field) => `height:${Math.min(100 * of(node, field) / of(node, "allocatable") || 0, 100)}%`;
  // The keyboard reaches nodes through their rack's list, and not through a thousand squares.
  const square = node => h(`a.node${node.state !== "Ready" ? ".out" : of(node, "allocatable") ? "" : ".without"}`,
    { href: workOn(node), tabindex: -1, title: `${node.name}: ${node.state === "Ready" ? "" : `${node.state}, `}${words(node)}` },
    h("i.used", { style: height(node, "used") }), h("i.kept", { style: height(node, "reserved") }));
  const byDomain = Map.groupBy(data.nodes, node => node.domain.join("/"));
  const rack = room => h("section.rack",
    h("h2", room.domain.length ? h("a", { href: linkWith({ search: `/${room.domain.join("/")}/` }) }, room.domain.join(" / ")) : "In no rack or zone", note(counted(room.nodes, "node"))),
    bar(room), note(of(room, "allocatable") ? `${said(room, "free")} of ${said(room, "allocatable")} ${unit(resource)} free` : `No ${unit(resource)}`),
    h("div.squares", { "aria-hidden": "true" }, byDomain.get(room.domain.join("/")).map(square)));
  return [
    toolbar("Nodes", resource && menu("Resource", "resource", resource, resources.map(name => [name, name])), searchBox(choices, "Find a node or a rack")),
    resource && tiles(["Nodes", number(data.total)], ["Used", said(data.all, "used"), `of ${said(data.all, "allocatable")} ${unit(resource)}`],
      ["Reserved", said(data.all, "reserved"), unit(resource)], ["Free", said(data.all, "free"), unit(resource)]),
    card("", !resource ? choices.search ? noMatch() : empty("No nodes", "They appear here as they join the cluster.") : [
      h("div.racks", data.domains.map(rack)),
      legend(["used", "Used"], ["kept", "Reserved"], ["free", "Free"], ["out", "Down or cordoned"]), pager(choices, NODES, data.total)]),
    resource && (data.total <= MOST_LISTED || choices.search) && card("", table([
      ["Node", node => [h("a.name", { href: workOn(node) }, node.name), note(node.domain.join(" / "))], "lead"],
      ["State", node => chip(node.state)], [unit(resource), bar, "wide"],
      ...["Used", "Reserved", "Free"].map(heading => [heading, node => said(node, heading.toLowerCase()), "number"]),
      ["Pods", node => number(node.used.pods ?? 0), "number"],
    ], data.nodes)),
  ];
}
