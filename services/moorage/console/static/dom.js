// Building the document. Text enters it only as text nodes and attribute values, so no name can become markup.

// `tag` may have classes, as in "span.chip.good". A first child that is a plain object gives the attributes.
export function h(tag, ...children) {
  const [name, ...classes] = tag.split("."), made = document.createElement(name);
  const isShown = value => value !== null && value !== undefined && value !== false;
  if (classes.length) made.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [key, value] of Object.entries(children.shift())) {
      if (isShown(value)) made.setAttribute(key, value === true ? "" : value);
    }
  }
  made.append(...children.flat(Infinity).filter(child => isShown(child) && child !== ""));
  return made;
}

// An element in which `update` draws a chart. `label` says what it shows to those who cannot see it.
export const chartFrame = (chart, label) => Object.assign(h("div.chart", { role: "img", "aria-label": label }), { chart });

let plotly;
const withPlotly = () => plotly ??= new Promise((resolve, reject) => {
  const onerror = () => { plotly = undefined; reject(new Error("plotly could not be loaded")); };
  document.head.append(Object.assign(h("script", { src: "static/plotly.js" }), { onload: resolve, onerror }));
});

// Changes `root` to have these children. What is the same stays, and so do the focus, the selection and the scroll.
export function update(root, ...children) {
  const frames = [...root.querySelectorAll(".chart")], focused = document.activeElement, href = focused.getAttribute("href");
  updateChildren(root, h("div", ...children));
  // A row may have moved, and the keyboard should stay with the workload and not with the place.
  if (focused.closest("td") && focused.getAttribute("href") !== href) {
    [...root.querySelectorAll("td a")].find(link => link.getAttribute("href") === href)?.focus({ preventScroll: true });
  }
  for (const frame of frames) if (!frame.isConnected) window.Plotly?.purge(frame);
  for (const frame of root.querySelectorAll(".chart")) {
    withPlotly().then(() => frame.isConnected && drawChart(frame, frame.chart), error => { frame.textContent = error.message; });
  }
}

function updateChildren(old, wanted) {
  const fresh = [...wanted.childNodes];
  while (old.childNodes.length > fresh.length) old.lastChild.remove();
  fresh.forEach((node, index) => index < old.childNodes.length ? updateNode(old.childNodes[index], node) : old.append(node));
}

function updateNode(old, wanted) {
  if (old.nodeName !== wanted.nodeName || old.name !== wanted.name || !old.chart !== !wanted.chart) return old.replaceWith(wanted);
  if (old.nodeType === Node.TEXT_NODE) return old.data === wanted.data || (old.data = wanted.data);
  if (old.chart) {
    old.setAttribute("aria-label", wanted.getAttribute("aria-label"));
    return old.chart = wanted.chart;
  }
  const value = wanted.value;
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const each of wanted.attributes) if (old.getAttribute(each.name) !== each.value) old.setAttribute(each.name, each.value);
  updateChildren(old, wanted);
  if (old.matches("input, select") && old !== document.activeElement) old.value = value;
}
