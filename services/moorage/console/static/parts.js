// The pieces that pages are made of.

import { h } from "./dom.js";
import { linkWith, workloadLink } from "./place.js";
import { fromNow, sentence, timeOf } from "./words.js";

export const card = (title, ...children) => h("section.card", title && h("h2", title), ...children);
export const note = (...children) => h("span.note", ...children);
export const notices = texts => h("div", texts.map(text => h("p.notice", sentence(text))));
export const empty = (title, ...advice) => h("div.empty", h("strong", title), h("p", ...advice));
export const noMatch = () => empty("Nothing matches", "Try fewer words, or ", h("a", { href: linkWith({ search: "", queue: "", node: "" }) }, "clear the search"), ".");
export const tiles = (...items) => h("dl.tiles", items.filter(Boolean).map(([label, value, more]) =>
  h("div", h("dt", label), h("dd", value, more && h("small", ` ${more}`)))));
export const time = (text, withSeconds) => h("time", { datetime: text, title: new Date(text).toString() }, timeOf(text, withSeconds));

const TONES = {
  Admitted: "good", Running: "good", Succeeded: "good", Ready: "good", Reserved: "kept", Pending: "wait", Cordoned: "wait",
  Terminating: "wait", Evicting: "bad", Failed: "bad", Stranded: "bad", Down: "bad", Inactive: "bad",
};
export const chip = state => h(`span.chip.${TONES[state] ?? "plain"}`, state === "Held" ? "On hold" : state);

export const named = work => [h("a.name", { href: workloadLink(work) }, work.name), note(`${work.kind} in ${work.namespace}`)];

export function start({ estimatedStart, latestStart, whyNoEstimate }) {
  if (!estimatedStart) return whyNoEstimate ? h("span.faint", { title: sentence(whyNoEstimate) }, "Unknown") : "";
  const latest = timeOf(latestStart) !== timeOf(estimatedStart) && [", by ", time(latestStart), " at the latest"];
  return [h("strong", fromNow(estimatedStart)), note(time(estimatedStart), latest)];
}

// `parts` are pairs of a class and an amount. A line marks `mark` if the parts go past it.
export function meter(parts, mark, label) {
  const whole = Math.max(mark, sum(parts.map(([, value]) => value))) || 1, share = value => `${100 * value / whole}%`;
  return h("span.meter", { role: "img", "aria-label": label, title: label },
    parts.map(([kind, value]) => h(`i.${kind}`, { style: `width:${share(value)}` })),
    whole > mark * 1.001 && mark > 0 && h("b", { style: `left:${share(mark)}` }));
}

export const legend = (...items) => h("p.legend", items.map(([kind, text]) => h("span", h(`i.${kind}`), text)));

// A column is a heading, a function of the row, and perhaps a class. On a narrow screen each row becomes a block.
export function table(columns, rows) {
  const shown = columns.filter(Boolean);
  return h("table",
    h("thead", h("tr", shown.map(([heading, , kind]) => h("th", { scope: "col", class: kind }, heading)))),
    h("tbody", rows.map((row, index) => h("tr", shown.map(([heading, cell, kind]) =>
      h("td", { class: kind, "data-heading": heading }, h("div", cell(row, index))))))));
}

export function pager(choices, limit, total) {
  const first = Number(choices.offset ?? 0), last = Math.min(first + limit, total);
  const turn = (text, offset, isPossible) => h("a.button", isPossible ? { href: linkWith({ offset: offset || "" }) } : { "aria-disabled": "true" }, text);
  return (total > limit || first > 0) && h("nav.pager", { "aria-label": "Rows" },
    h("span", first < total ? `${number(first + 1)}–${number(last)} of ${number(total)}` : `There are only ${number(total)}`),
    turn("Previous", first < total ? Math.max(first - limit, 0) : 0, first > 0), turn("Next", last, last < total));
}

// A control changes the choice that it is named after. See `main.js`.
export const searchBox = (choices, label) =>
  h("input", { type: "search", name: "search", value: choices.search, placeholder: label, "aria-label": label, maxlength: 253 });

// `options` are pairs of a value and a text.
export const menu = (label, name, value, options) => h("label", label, h("select", { name },
  options.map(([each, text]) => h("option", { value: each, selected: each === value }, text))));

export const tabs = (label, name, value, options) => h("nav.tabs", { "aria-label": label },
  options.map(([each, ...text]) => h("a", { href: linkWith({ [name]: each }), "aria-current": each === value && "true" }, text)));

export const filters = (choices, labels) => Object.entries(labels).filter(([name]) => choices[name]).map(([name, label]) =>
  h("a.filter", { href: linkWith({ [name]: "" }), title: "Remove this filter" }, `${label} ${choices[name]} ×`));

export const toolbar = (title, ...controls) => h("div.toolbar", h("h1", { tabindex: -1 }, title), ...controls);
