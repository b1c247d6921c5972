// Draws status.json. Whatever comes from the cluster goes in as text, never as markup.

/**
 * @typedef {{namespace: string, name: string, bookedBytes: number, usedBytes: number | null,
 *   gpuSeconds: number | null, busyPercent: number | null, idleSeconds: number | null,
 *   cardIsKnown: boolean}} Slice
 * @typedef {{index: number, minor: number, uuid: string, model: string, state: string, fault: string,
 *   cordonReason: string, sizeBytes: number, bookedBytes: number | null, visibleBookedBytes: number,
 *   usedBytes: number | null, busyPercent: number | null, pods: Slice[]}} Card
 * @typedef {{name: string, problem: string, cards: Card[],
 *   leftOut: {index: number, fault: string, remedy: string}[]}} GpuNode
 * @typedef {{namespace: string, name: string, reason: string, message: string}} Waiter
 * @typedef {{nodes: number, nodesWithCards: number, cards: number, closedCardsByState: Record<string, number>,
 *   sizeBytes: number, bookedBytes: number | null, namespaceBookedBytes: number | null,
 *   freeBytes: number | null, scatteredBytes: number | null, largestFitBytes: number | null,
 *   largestFitNode: string, waitingPods: number}} Summary
 * @typedef {{from: number, size: number, namespaces: string[], models: string[]}} Page
 * @typedef {{summary: Summary, nodes: GpuNode[], waiting: Waiter[], notes: string[], page: Page}} Status
 */

const REFRESH_MS = 3000;
// The server waits up to 2 s for the agents. A reply that comes later than this is still drawn.
const LATE_MS = 4000;
const MIB = 2 ** 20;
const GIB = 2 ** 30;

const query = new URLSearchParams(location.search);
let latestRequest = 0;
let timer = 0;
let drawn = "";

/** @param {string} selector */
function find(selector) {
  return /** @type {HTMLElement} */ (document.querySelector(selector));
}

/** @param {string} name */
function control(name) {
  return /** @type {HTMLInputElement | HTMLSelectElement} */ (find(`[name=${name}]`));
}

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * A total, to the nearest tenth of a GiB, as kubectl gpuslice status gives it.
 * @param {number | null} bytes
 */
function size(bytes) {
  if (bytes === null) return "not known";
  return `${(Math.max(Math.round((10 * bytes) / GIB), bytes > 0 ? 1 : 0) / 10).toLocaleString("en")} GiB`;
}

/**
 * A request, in the unit that it can be written in.
 * @param {number | null} bytes
 */
function exactSize(bytes) {
  if (bytes === null) return "not known";
  if (bytes % GIB === 0) return `${bytes / GIB} GiB`;
  return bytes < MIB ? `${bytes} bytes` : `${Math.floor(bytes / MIB)} MiB`;
}

/**
 * @param {number} count
 * @param {string} noun
 */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * In its largest whole unit, so that the text of an idle pod seldom changes.
 * @param {number} seconds
 */
function duration(seconds) {
  if (seconds < 120) return `${seconds} s`;
  if (seconds < 7200) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

/** @param {Slice} pod */
function activity({ busyPercent, idleSeconds }) {
  if (busyPercent) return ` · ${busyPercent}% busy`;
  return idleSeconds !== null && idleSeconds >= 120 ? ` · idle ${duration(idleSeconds)}` : "";
}

/**
 * @param {HTMLElement} box
 * @param {number} part
 */
function withWidth(box, part) {
  box.style.width = `${100 * Math.min(part, 1)}%`;
  return box;
}

/**
 * @param {Slice} pod
 * @param {number} whole
 */
function drawSlice(pod, whole) {
  const slice = element("div", "slice");
  if (pod.usedBytes !== null)
    slice.append(withWidth(element("div", "used"), pod.usedBytes / pod.bookedBytes));
  slice.append(element("span", "", `${pod.name} · ${exactSize(pod.bookedBytes)}${activity(pod)}`));
  const used = pod.usedBytes === null ? "use not known" : `${size(pod.usedBytes)} in use`;
  const doubt = pod.cardIsKnown ? "" : "; its card is not known";
  const time = pod.gpuSeconds === null ? "" : `, ${duration(pod.gpuSeconds)} of GPU time`;
  slice.title = `${pod.namespace}/${pod.name}: ${exactSize(pod.bookedBytes)} booked, ${used}${time}${activity(pod)}${doubt}`;
  // A namespace keeps its colour from card to card, between green and violet: red is for trouble.
  const hue = 140 + [...pod.namespace].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 151, 7);
  slice.style.setProperty("--hue", String(hue));
  return withWidth(slice, pod.bookedBytes / whole);
}

/** @param {Card} card */
function drawCard(card) {
  const booked = card.visibleBookedBytes;
  const whole = Math.max(card.sizeBytes, booked);
  const bar = element("div", "bar", ...card.pods.map((pod) => drawSlice(pod, whole)));
  /** @type {(label: string, bytes: number) => void} */
  const addRest = (label, bytes) => {
    if (bytes <= 0) return;
    bar.append(withWidth(element("div", "slice others", element("span", "", label)), bytes / whole));
  };
  const others = card.pods.reduce((left, pod) => left - pod.bookedBytes, booked);
  addRest(query.has("namespace") ? "other namespaces" : "other processes", others);
  if (card.bookedBytes === null) addRest("not known", whole - booked);
  // kubectl inspect gpushare goes by the minor number.
  const minor = card.minor === card.index ? "" : ` (GPU${card.minor})`;
  const name = element("span", "", `${card.index}${minor} · ${card.model}`);
  name.title = card.uuid;
  const why = card.fault || card.cordonReason;
  if (card.state !== "healthy")
    name.append(" ", element("strong", "trouble", why ? `${card.state}: ${why}` : card.state));
  const bound = card.bookedBytes === null ? "at least " : "";
  const figures = element("span", "figures", `${bound}${size(booked)} of ${size(card.sizeBytes)}`);
  if (card.usedBytes !== null) figures.append(element("span", "faint", ` · ${size(card.usedBytes)} in use`));
  if (card.busyPercent) figures.append(element("span", "faint", ` · ${card.busyPercent}% busy`));
  return element("div", "card", name, bar, figures);
}

/** @param {GpuNode} node */
function drawNode(node) {
  const leftOut = node.leftOut.map(
    (card) => `Card ${card.index} is not offered, because ${card.fault}; ${card.remedy}`,
  );
  const problem = [node.problem, ...leftOut].filter(Boolean).map((text) => element("p", "trouble", text));
  return element("article", "node", element("h3", "", node.name), ...problem, ...node.cards.map(drawCard));
}

/** @param {Summary} all */
function drawSummary(all) {
  const closed = Object.entries(all.closedCardsByState).map(([state, count]) => `, ${count} ${state}`);
  const byAll = all.bookedBytes === null ? "" : `; ${size(all.bookedBytes)} by all namespaces`;
  const tiles = [
    ["Cards", all.cards.toLocaleString("en"), `on ${counted(all.nodesWithCards, "node")}${closed.join("")}`],
    all.namespaceBookedBytes === null
      ? ["Booked", size(all.bookedBytes), `of ${size(all.sizeBytes)}`]
      : ["Booked", size(all.namespaceBookedBytes), `by this namespace, of ${size(all.sizeBytes)}${byAll}`],
    [
      "Largest request that fits",
      exactSize(all.largestFitBytes),
      all.largestFitNode && `on ${all.largestFitNode}`,
    ],
    [
      "Too scattered to use",
      size(all.scatteredBytes),
      all.freeBytes === null ? "" : `of ${size(all.freeBytes)} free`,
    ],
    ["Waiting", counted(all.waitingPods, "pod"), ""],
  ];
  return tiles.map(([title, figure, remark]) =>
    element("div", "", element("dt", "", title), element("dd", "", figure), element("dd", "faint", remark)),
  );
}

/** @param {Status} status */
function drawWaiting({ waiting, summary }) {
  if (waiting.length === 0) return [];
  /** @type {(tag: string, cells: string[]) => HTMLElement} */
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  const rows = waiting.map((pod) => row("td", [`${pod.namespace}/${pod.name}`, pod.reason, pod.message]));
  const hidden = summary.waitingPods - waiting.length;
  return [
    element("h2", "", "Waiting pods"),
    element("table", "", row("th", ["Pod", "Reason", "Why"]), ...rows),
    element("p", "faint", hidden > 0 ? `and ${hidden} more; choose a namespace to see its own` : ""),
  ];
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
 * @param {string} id
 * @param {number | null} from
 */
function leadTo(id, from) {
  const button = /** @type {HTMLButtonElement} */ (find(id));
  button.disabled = from === null;
  button.onclick = () => choose("from", from ? String(from) : "");
}

/** @param {Status} status */
function draw(status) {
  const { page, nodes, summary } = status;
  const end = page.from + nodes.length;
  offer("namespace", page.namespaces);
  offer("model", page.models);
  find("#summary").replaceChildren(...drawSummary(summary));
  find("#waiting").replaceChildren(...drawWaiting(status));
  find("#nodes").replaceChildren(
    ...(nodes.length > 0 ? nodes.map(drawNode) : ["No node with shared GPUs matches."]),
  );
  find("#notes").replaceChildren(...status.notes.map((note) => element("li", "", note)));
  find("#range").textContent =
    nodes.length > 0 ? `${page.from + 1} to ${end} of ${counted(summary.nodes, "node")}` : "";
  leadTo("#previous", page.from > 0 ? Math.max(page.from - page.size, 0) : null);
  leadTo("#next", end < summary.nodes ? end : null);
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
  // Drawing the same again would drop the reader's selection and tooltip.
  const shown = text.replace(/"idleSeconds":(\d+)/g, (_, seconds) => (seconds < 120 ? "" : duration(seconds)));
  if (shown === drawn) return;
  drawn = "";
  try {
    draw(JSON.parse(text));
  } catch {
    throw new Error("the reply is not gpuslice's status; a proxy or a login page may be in the way");
  }
  drawn = shown;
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
 * The address keeps the choices, so that it can be reloaded and shared.
 * @param {string} name
 * @param {string} value
 */
function choose(name, value) {
  if (value === (query.get(name) ?? "")) return;
  query.delete("from");
  query.delete(name);
  if (value) query.set(name, value);
  history.replaceState(null, "", `?${query}`);
  refresh();
}

control("node").value = query.get("node") ?? "";
for (const name of ["namespace", "model", "node"]) {
  for (const event of ["input", "change"])
    control(name).addEventListener(event, () => choose(name, control(name).value));
}
find("#filters").addEventListener("submit", (event) => event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || refresh());
refresh();
