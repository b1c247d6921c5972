// Fetches status.json for the reader's choices, and keeps the page up to date with it.

import { counted, drawNode, drawSummary, drawTeams, drawWaiting } from "./draw.js";
import { element, update } from "./elements.js";

const REFRESH_MS = 3000;
// The server waits up to 2 s for the agents. A reply that comes later than this is still drawn.
const LATE_MS = 4000;
const FILTERS = ["namespace", "model", "node", "pod"];

let query = new URLSearchParams(location.search);
let latestRequest = 0;
let timer = 0;
let lastTyped = "";

/** @param {string} selector */
function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} name */
function control(name) {
  return /** @type {HTMLInputElement | HTMLSelectElement} */ (find(`[name=${name}]`));
}

/**
 * Options that are replaced close a list that is open, so equal ones are left alone.
 * @param {string} name
 * @param {string[]} values
 */
function offer(name, values) {
  const select = /** @type {HTMLSelectElement} */ (control(name));
  const chosen = query.get(name) ?? "";
  const wanted = [...new Set(["", ...values, chosen])];
  if (wanted.join("\n") === [...select.options].map((option) => option.value).join("\n") && select.length > 0)
    return;
  select.replaceChildren(
    ...wanted.map((value) => new Option(value || "all", value, false, value === chosen)),
  );
}

/**
 * @param {string} section
 * @param {string} name The parameter that holds the position.
 * @param {{from: number, shown: number, total: number, size: number, noun: string}} list
 */
function drawPaging(section, name, { from, shown, total, size, noun }) {
  const end = from + shown;
  const targets = { previous: from > 0 ? Math.max(from - size, 0) : null, next: end < total ? end : null };
  for (const nav of document.querySelectorAll(`${section} nav`)) {
    nav.toggleAttribute("hidden", total <= size);
    update(/** @type {HTMLElement} */ (nav.firstElementChild), [
      new Text(`${from + 1} to ${end} of ${counted(total, noun)}`),
    ]);
    for (const [direction, target] of Object.entries(targets)) {
      const button = /** @type {HTMLButtonElement} */ (nav.querySelector(`.${direction}`));
      button.disabled = target === null;
      button.onclick = () => {
        choose(name, target ? String(target) : "");
        find(`${section} h2`).focus();
      };
    }
  }
}

/** @param {import("./draw.js").Status} status */
function draw({ page, nodes, summary, teams, waiting, notes }) {
  offer("namespace", page.namespaces);
  offer("model", page.models);
  update(find("#summary"), drawSummary(summary));
  find("#waiting").hidden = waiting.length === 0;
  update(find("#waiting .list"), [drawWaiting(waiting)]);
  find("#teams").hidden = teams.length === 0;
  update(find("#teams .list"), [drawTeams(teams)]);
  const none = [new Text("No node with shared GPUs matches.")];
  update(find("#cards .list"), nodes.length > 0 ? nodes.map((node) => drawNode(node, query)) : none);
  update(
    find("#notes"),
    notes.map((note) => element("li", "", note)),
  );
  const { size } = page;
  drawPaging("#cards", "from", {
    from: page.from,
    shown: nodes.length,
    total: summary.nodes,
    size,
    noun: "node",
  });
  const waiters = { from: page.waitingFrom, shown: waiting.length, total: summary.waitingPods };
  drawPaging("#waiting", "waitingFrom", { ...waiters, size, noun: "pod" });
}

async function fetchStatus() {
  const reply = await fetch(`status.json?${query}`, { signal: AbortSignal.timeout(20000) });
  const text = await reply.text();
  if (!reply.ok) throw new Error(text);
  return text;
}

/** @param {string} why */
function warnOfStaleness(why) {
  find("#failure").textContent = `What is shown is out of date, and the page keeps trying: ${why}`;
  find("#failure").hidden = false;
}

/** @param {string} text */
function drawReply(text) {
  try {
    draw(JSON.parse(text));
  } catch {
    throw new Error("the reply is not gpuslice's status; a proxy or a login page may be in the way");
  }
}

async function refresh() {
  clearTimeout(timer);
  const request = ++latestRequest;
  const isLatest = () => request === latestRequest;
  const late = setTimeout(() => isLatest() && warnOfStaleness("the server does not answer"), LATE_MS);
  try {
    const text = await fetchStatus();
    if (!isLatest()) return;
    drawReply(text);
    find("#failure").hidden = true;
    find("#freshness").textContent = `Updated ${new Date().toLocaleTimeString()}`;
  } catch (error) {
    if (!isLatest()) return;
    warnOfStaleness(/** @type {Error} */ (error).message.slice(0, 300));
  } finally {
    clearTimeout(late);
  }
  timer = setTimeout(() => document.hidden || refresh(), REFRESH_MS);
}

/**
 * The address keeps the choices, so that it can be reloaded and shared. A name that is typed is one step back,
 * and not one for each letter.
 * @param {string} name
 * @param {string} value
 */
function choose(name, value) {
  if (value === (query.get(name) ?? "")) return;
  for (const stale of FILTERS.includes(name) ? ["from", "waitingFrom", name] : [name]) query.delete(stale);
  if (value) query.set(name, value);
  history[name === lastTyped ? "replaceState" : "pushState"](null, "", `?${query}`);
  lastTyped = name === "node" || name === "pod" ? name : "";
  refresh();
}

function followAddress() {
  query = new URLSearchParams(location.search);
  lastTyped = "";
  for (const name of FILTERS) control(name).value = query.get(name) ?? "";
  refresh();
}

for (const name of FILTERS) {
  for (const event of ["input", "change"])
    control(name).addEventListener(event, () => choose(name, control(name).value));
}
find("#filters").addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
addEventListener("popstate", followAddress);
followAddress();
