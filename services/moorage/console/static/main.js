// Signs in, draws the page that the URL names, and draws it again whenever the log changes.

import { get, inNamespace, Refusal, token } from "./api.js";
import { h, update } from "./dom.js";
import * as nodes from "./nodes.js";
import { card, empty, notices, toolbar } from "./parts.js";
import { here, linkTo, linkWith } from "./place.js";
import * as plan from "./plan.js";
import * as queues from "./queues.js";
import * as usage from "./usage.js";
import { clock, sentence } from "./words.js";
import * as workload from "./workload.js";
import * as workloads from "./workloads.js";

const PAGES = new Map(Object.entries({ queues, workloads, plan, nodes, usage }));
const FAILURES = { 400: "This link is not valid", 403: "You do not have access", 404: "Not found" };
const TYPING_MILLISECONDS = 250, RETRY_SECONDS = 2;

const app = document.getElementById("app");
// `showing` stops the loop of the page that is open, and `content` is what that page last drew.
let session, showing, shownPath, content, typing;

const pause = seconds => new Promise(resolve => setTimeout(resolve, 1000 * seconds));
const untilVisible = () => document.hidden && new Promise(resolve => document.addEventListener("visibilitychange", resolve, { once: true }));

async function begin() {
  const signal = restart();
  try {
    session = await get("session", {}, signal);
    show();
  } catch (error) {
    if (signal.aborted) return;
    if (error.code === 401) return askForToken(error);
    gate(h("p.notice", { role: "alert" }, sentence(error.message), " Trying again."));
    await pause(error.retryAfter || RETRY_SECONDS);
    if (!signal.aborted) begin();
  }
}

function restart() {
  showing?.abort();
  showing = new AbortController();
  return showing.signal;
}

function gate(...children) {
  session = shownPath = undefined;
  document.title = "Moorage";
  update(app, h("main.gate", card("", h("h1", h("img", { src: "static/icon.svg", alt: "" }), "Moorage"), ...children)));
}

function askForToken({ message, wantsKey }, problem = token.get() && message) {
  restart();
  token.set("");
  gate(h("form",
    h("label", wantsKey ? "Key" : "Kubernetes token", h("input", { type: "password", id: "token", autocomplete: "off", required: true })),
    h("div", { role: "alert" }, problem && h("p.notice", sentence(problem))), h("button.primary", "Sign in"),
    h("p.note", wantsKey ? [h("code", "moorage console"), " printed it when it started."]
      : ["You will see the namespaces in which you may list Jobs. A ServiceAccount's token comes from ", h("code", "kubectl create token NAME"), "."])));
  app.querySelector("input").focus();
}

async function show() {
  const place = here(), { choices } = place;
  if (!choices.namespace && !session.allNamespaces && (place.parts[0] || session.namespaces[0])) {
    return location.replace(linkWith({ ...choices, namespace: place.parts[0] || session.namespaces[0] }));
  }
  const signal = restart(), isOne = place.page === "workloads" && place.parts.length === 3;
  const page = isOne ? workload : place.parts.length ? undefined : PAGES.get(place.page);
  const ask = (path, parameters, namespace = choices.namespace) => get(inNamespace(namespace, path), parameters, signal);
  const context = { ...place, ask, session }, title = page?.title(context) ?? "Not found";
  document.title = `${title} · Moorage`;
  if (place.path !== shownPath) {
    content = () => [toolbar(title), card("", h("p.loading", { role: "status" }, "Loading…"))];
    frame(place, "");
    // After a move to another page, the keyboard and a screen reader begin at its top.
    if (shownPath !== undefined) app.querySelector("main").focus();
    scrollTo(0, 0);
    shownPath = place.path;
  }
  for (let after = "", failed = false; !signal.aborted;) {
    const started = Date.now();
    let seconds = page?.secondsBetweenLoads ?? 0.5;
    try {
      if (!page) throw new Refusal(404, "there is no such page");
      if (!choices.namespace && !session.allNamespaces) throw new Refusal(403, "type the name of a namespace in which you may list Jobs, in the box above");
      const changes = await ask("changes", { after: failed ? "" : after }, isOne ? place.parts[0] : undefined), asked = Date.now();
      const data = await page.load(context);
      signal.throwIfAborted();
      [after, failed, clock.now, content] = [changes.version, false, Date.parse(changes.now), () => page.draw(data, context)];
      frame(place, changes.trouble);
      // A page that is slow to make is made less often.
      seconds = Math.max(seconds - (asked - started) / 1000, 5 * (Date.now() - asked) / 1000);
    } catch (error) {
      if (signal.aborted) return;
      if (error.code === 401) return askForToken(error);
      if (!(error instanceof Refusal)) reportError(error);
      // Through a passing failure, what was drawn for this very link stays.
      const stays = after && error instanceof Refusal && !(error.code in FAILURES);
      if (!stays) content = () => failure(title, error);
      frame(place, stays ? `${error.message}, so this may be out of date. Trying again` : "", !(error.code in FAILURES));
      [failed, seconds] = [true, error.retryAfter || RETRY_SECONDS];
    }
    await pause(seconds);
    await untilVisible();
  }
}

const failure = (title, { code, message }) => [toolbar(title), card("", h("div", { role: "alert" },
  empty(FAILURES[code] ?? "This page cannot be shown just now", sentence(message), " ",
    code === 400 ? h("a", { href: linkTo(here().path) }, "Start again") : code in FAILURES ? "" : "Trying again.")))];

function frame({ page, choices }, trouble, isCutOff = Boolean(trouble)) {
  const names = [...PAGES.keys()].filter(name => name !== "nodes" || session.allNamespaces);
  update(app,
    h("button.skip", "Skip to the content"),
    h("header",
      h("a.brand", { href: linkTo("queues") }, h("img", { src: "static/icon.svg", alt: "" }), "Moorage"),
      h("nav", { "aria-label": "Pages" }, names.map((name, index) =>
        h("a", { href: linkTo(name), "aria-current": name === page && "page", "aria-keyshortcuts": index + 1 }, PAGES.get(name).title()))),
      h("div.session",
        h("input", { name: "namespace", list: "namespaces", value: choices.namespace, "aria-label": "Namespace", autocomplete: "off",
          placeholder: session.allNamespaces ? "All namespaces" : "Namespace", maxlength: 63 }),
        h("datalist", { id: "namespaces" }, session.namespaces.map(value => h("option", { value }))),
        h(`span.pulse${isCutOff ? ".lost" : session.source === "Live" ? ".live" : ""}`, { role: "status" }, isCutOff ? "Reconnecting" : session.source),
        h("span.user", { title: session.user }, session.user.split(":").at(-1)), token.get() && h("button.leave", "Sign out"))),
    h("main", { tabindex: -1 }, notices(trouble ? [trouble] : []), content()));
}

// Each control is named after the choice in the URL that it changes.
function choose({ name, value }) {
  const leavesWorkload = name === "namespace" && here().parts.length;
  const link = leavesWorkload ? linkTo("workloads", { namespace: value.trim() }) : linkWith({ [name]: value.trim() });
  if (name === "search") location.replace(link);
  else location.assign(link);
}

app.addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  if (target.name === "search") typing = setTimeout(() => target.isConnected && choose(target), TYPING_MILLISECONDS);
});
app.addEventListener("change", ({ target }) => target.name && target.name !== "search" && choose(target));
app.addEventListener("click", ({ target }) => {
  if (target.matches(".skip")) app.querySelector("main").focus();
  if (target.matches(".leave")) {
    token.set("");
    begin();
  }
});
app.addEventListener("submit", event => {
  event.preventDefault();
  const input = event.target.querySelector("input"), typed = input.value.trim().replace(/^Bearer +/i, "");
  input.value = "";
  // A browser refuses to send a header with any other character.
  token.set(typed.replace(/[^!-~]/g, "?"));
  begin();
});
addEventListener("keydown", event => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.matches("input, select")) return event.key === "Escape" && session && app.querySelector("main").focus();
  if (/^[1-9]$/.test(event.key)) app.querySelector(`[aria-keyshortcuts="${event.key}"]`)?.click();
  if (event.key === "/" && app.querySelector("[name=search]")) {
    event.preventDefault();
    app.querySelector("[name=search]").focus();
  }
});
addEventListener("hashchange", () => session && show());

const key = document.querySelector("meta[name=key]");
if (key.content) {
  token.set(key.content);
  // A reload must not post the key again.
  history.replaceState(null, "", location.href);
}
key.remove();
begin();
