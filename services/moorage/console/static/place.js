// Where the user is. The page and every choice on it are in the URL's fragment, so a link shows the same to anyone.

import { withoutBlanks } from "./api.js";

export function here() {
  const [path, query] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  const [page, ...parts] = path.split("/");
  return { path, page: page || "queues", parts, choices: Object.fromEntries(new URLSearchParams(query)) };
}

// A link to a page, in the namespace that is chosen now.
export function linkTo(path, choices = {}) {
  const query = new URLSearchParams(withoutBlanks({ namespace: here().choices.namespace, ...choices })).toString();
  return `#/${path}${query && `?${query}`}`;
}

// A link to this page with other choices. It goes back to the first rows unless it gives an offset.
export const linkWith = choices => linkTo(here().path || "queues", { ...here().choices, offset: "", ...choices });

export const workloadLink = ({ namespace, kind, name }) =>
  linkTo(`workloads/${namespace}/${kind === "PodGroup" ? "group" : kind.toLowerCase()}/${encodeURIComponent(name)}`);
