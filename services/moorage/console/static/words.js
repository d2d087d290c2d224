// Amounts and times as people read them. Times are in the browser's zone.

// The console's clock, which may differ from this machine's, and which stands still for a dump.
export const clock = { now: Date.now() };

export const withLocalTimes = text => text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, found => isNaN(Date.parse(found)) ? found : timeOf(found));
export const sentence = text => text && `${text[0].toUpperCase()}${withLocalTimes(text).slice(1)}${/[.?!]$/.test(text) ? "" : "."}`;
export const hours = value => value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 2 : 0 });
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const scaled = (resource, value) => unitOf(resource) === "GiB" ? value / 2 ** 30 : value;
export const unit = resource => ({ gpu: "GPUs" })[unitOf(resource)] ?? unitOf(resource);
export const hoursOf = resource => `${unit(resource).replace(/s$/, "")}-hours`;
export const figure = (resource, value = 0) => number(scaled(resource, value));

export function amount(resource, value = 0) {
  const name = unit(resource), isOne = value === 1 && (name === "cores" || name === "GPUs");
  return `${figure(resource, value)} ${isOne ? name.slice(0, -1) : name}`;
}

// A resource such as GPUs comes first, since it is the likeliest to be scarce.
export function byScarcity(resources) {
  const rank = name => name.includes("/") ? 0 : name === "cpu" ? 1 : name === "memory" ? 2 : 3;
  return [...new Set(resources)].sort((a, b) => rank(a) - rank(b) || /gpu/.test(b) - /gpu/.test(a) || a.localeCompare(b));
}

export const size = requests => byScarcity(Object.keys(requests)).slice(0, 3).map(name => amount(name, requests[name])).join(" · ");

export function roughly(seconds) {
  if (seconds < 60) return `${Math.max(Math.round(seconds), 0)}s`;
  return seconds < 2 * 86400 ? duration(Math.round(seconds / 60) * 60) : `${Math.round(seconds / 86400)}d`;
}

export function timeOf(text, withSeconds = false) {
  const time = new Date(text), isToday = time.toDateString() === new Date(clock.now).toDateString();
  const day = isToday ? {} : { month: "short", day: "numeric" }, second = withSeconds ? "2-digit" : undefined;
  return time.toLocaleString("en", { ...day, hour: "2-digit", minute: "2-digit", second, hourCycle: "h23" });
}

export function fromNow(text) {
  const seconds = (Date.parse(text) - clock.now) / 1000;
  return seconds < 1 ? "now" : `in ${roughly(seconds)}`;
}
