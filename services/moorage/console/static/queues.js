// The cohort trees, with use against quota.

import { h } from "./dom.js";
import { card, chip, empty, legend, menu, meter, noMatch, note, pager, searchBox, table, tiles, time, toolbar } from "./parts.js";
import { linkTo } from "./place.js";
import { amount, byScarcity, figure, hours, hoursOf, sentence, size, unit } from "./words.js";

const ROWS = 100;

export const title = () => "Queues";
export const load = ({ ask }) => ask("queues");

export function draw(data, { choices }) {
  const resources = byScarcity(data.queues.flatMap(queue => queue.quotas.map(quota => quota.resource)));
  const resource = resources.includes(choices.resource) ? choices.resource : resources[0];
  const total = (field, members = data.queues) => sum(members.map(member => member[field]));
  const tops = [...data.queues, ...data.cohorts].filter(member => !data.cohorts.some(cohort => cohort.name === member.cohort));
  const quotas = (choices.namespace ? data.queues : tops).flatMap(member => member.quotas).filter(quota => quota.resource === resource);
  const rows = treeRows(data, tops, choices), first = Number(choices.offset ?? 0), shown = rows.slice(first, first + ROWS);
  const work = (row, state, count) => row.kind === "ClusterQueue" && count
    ? h("a", { href: linkTo("workloads", { queue: row.name, state }), "aria-label": `${count} ${state} in ${row.name}` }, number(count)) : number(count);
  const counted = choices.namespace ? data.localQueues : data.queues;
  return [
    toolbar("Queues", resource && menu("Resource", "resource", resource, resources.map(name => [name, name])), searchBox(choices, "Find a queue")),
    tiles(["Waiting", number(total("pending", counted)), "workloads"], ["Running", number(total("admitted", counted)), "workloads"],
      resource && [`${unit(resource)} in use`, figure(resource, total("usage", quotas)), `of ${figure(resource, total("quota", quotas))}`],
      ["ClusterQueues", number(data.queues.length)]),
    card("", !rows.length ? choices.search ? noMatch() : empty("No queues yet", choices.namespace
      ? `Namespace ${choices.namespace} has no LocalQueue. Its work joins a ClusterQueue through one.`
      : "Create a ResourceFlavor, a ClusterQueue and a LocalQueue, and they will appear here.") : [
      table([
        ["Queue", heading, "lead"],
        ["Use against quota", row => row.quotas ? quotaMeters(row, resource) : row.usage && size(row.usage), "wide"],
        ["Running", row => "admitted" in row && work(row, "running", row.admitted), "number"],
        ["Waiting", row => "pending" in row && work(row, "waiting", row.pending), "number"],
        data.cohorts.length + data.queues.filter(queue => queue.weightedShare).length > 0 && ["Share", share, "number"],
        shown.some(row => row.decayedUsage) && ["Recent use", row => row.decayedUsage && h("span", { title: "Decayed usage. The lowest goes first." }, size(row.decayedUsage))],
        shown.some(row => row.budgets?.length) && ["Budgets", row => row.budgets?.map(budgetMeter), "wide"],
      ], shown),
      legend(["used", "Used or spent"], ["borrowed", "Borrowed"], ["kept", "Reserved or committed"], ["free", "Left"]),
      pager(choices, ROWS, rows.length)]),
  ];
}

// Depth first. A search keeps what matches, all that is below it, and the way to it.
function treeRows({ queues, cohorts, localQueues }, tops, choices) {
  const search = (choices.search ?? "").toLowerCase(), isCohort = new Set(cohorts);
  const members = Map.groupBy([...cohorts, ...queues], member => member.cohort), locals = Map.groupBy(localQueues, local => local.clusterQueue);
  const decayed = new Map(queues.flatMap(queue => queue.fairSharing.map(each => [each.of, each.decayedUsage])));
  const local = (queue, depth, name = `${queue.namespace}/${queue.name}`) => ({ ...queue, kind: "LocalQueue", name, depth, decayedUsage: decayed.get(name) });
  const byLabel = (queue, depth) => queue.fairSharing.filter(each => each.of.includes("="))
    .map(({ of, decayedUsage }) => ({ kind: "Label", name: of, depth, decayedUsage }));
  const rowsOf = (member, depth, isFound) => {
    isFound ||= member.name.toLowerCase().includes(search);
    const own = isCohort.has(member) ? [] : locals.get(member.name) ?? [];
    // A ClusterQueue's only LocalQueue would repeat its figures.
    const isWorthARow = queue => own.length > 1 || queue.budgets.length || choices.namespace || !isFound;
    const below = isCohort.has(member) ? (members.get(member.name) ?? []).flatMap(each => rowsOf(each, depth + 1, isFound))
      : [...own.filter(isWorthARow).map(queue => local(queue, depth + 1)), ...byLabel(member, depth + 1)]
        .filter(row => isFound || row.name.includes(search));
    return isFound || below.length ? [{ ...member, kind: isCohort.has(member) ? "Cohort" : "ClusterQueue", depth }, ...below] : [];
  };
  const known = new Set(queues.map(queue => queue.name));
  const orphans = localQueues.filter(queue => !known.has(queue.clusterQueue))
    .map(queue => ({ ...local(queue, 0), message: `ClusterQueue ${queue.clusterQueue} was not found` }));
  const cohortsFirst = tops.toSorted((a, b) => isCohort.has(b) - isCohort.has(a));
  return [...cohortsFirst.flatMap(top => rowsOf(top, 0, false)), ...orphans.filter(row => row.name.includes(search))];
}

const heading = row => h(`div.branch${row.depth ? ".below" : ""}`, { style: `--depth:${row.depth}` },
  row.kind === "ClusterQueue" ? h("a.name", { href: linkTo("workloads", { queue: row.name }) }, row.name) : h("span.name", row.name),
  row.message && [" ", chip("Inactive")], note([row.kind, row.strategy].filter(Boolean).join(" · ")), row.message && note(sentence(row.message)));

const share = row => row.quotas && (row.cohort || row.weightedShare > 0) && h("span", { title: "What it borrows of its cohort's quota, over its weight. The lowest goes first." },
  row.weightedShare > 1e9 ? "∞" : `${number(row.weightedShare / 10)}%`, (row.weight ?? 1) !== 1 && note(`weight ${number(row.weight)}`));

function quotaMeters(member, wanted) {
  const resources = byScarcity(member.quotas.map(quota => quota.resource)), resource = resources.includes(wanted) ? wanted : resources[0];
  return member.quotas.filter(quota => quota.resource === resource).map(({ flavor, quota, usage, borrowed, reserved }) => {
    const text = `${figure(resource, usage)} of ${amount(resource, quota)}`;
    const more = [borrowed && `${figure(resource, borrowed)} borrowed`, reserved && `${figure(resource, reserved)} reserved`].filter(Boolean);
    return h("div.gauge", h("span", flavor), h("span", text, more.map(each => h("span.faint", `, ${each}`))),
      meter([["used", usage - borrowed], ["borrowed", borrowed], ["kept", reserved]], quota, [`${flavor}: ${text}`, ...more].join(", ")));
  });
}

function budgetMeter({ period, resource, flavor, size: limit, spent, committed, renewsAt, message }) {
  const what = resource ? `${hoursOf(resource)}${flavor ? ` on ${flavor}` : ""}` : "Cost";
  const text = `${hours(spent)} of ${hours(limit)}`;
  return h("div.gauge", h("span", `${what} a ${period.toLowerCase()}`), h("span", text),
    meter([[spent >= limit ? "over" : "used", spent], ["kept", committed]], limit, `${text} spent, and ${hours(committed)} committed`),
    note(`${hours(committed)} committed · renews `, time(renewsAt), message && `. ${message}`));
}
