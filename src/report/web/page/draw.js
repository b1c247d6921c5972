// Turns the parts of status.json into elements.

import { element, keyed, table } from "./elements.js";

/**
 * @typedef {{namespace: string, name: string, bookedBytes: number, usedBytes: number | null,
 *   gpuSeconds: number | null, busyPercent: number | null, idleSeconds: number | null,
 *   peakBytes: number | null, computePercent: number, cardIsKnown: boolean, migInstances?: string[]}} Slice
 * @typedef {{index: number, minor: number, uuid: string, model: string, state: string, fault: string,
 *   cordonReason: string, sizeBytes: number, bookedBytes: number | null, visibleBookedBytes: number,
 *   usedBytes: number | null, busyPercent: number | null, pods: Slice[], numaNode?: number,
 *   mig?: {device?: number}, links?: {index: number, nvlinks: number, pcie: string}[]}} Card
 * @typedef {{name: string, problem: string, cards: Card[],
 *   leftOut: {index: number, fault: string, remedy: string}[]}} GpuNode
 * @typedef {{namespace: string, name: string, reason: string, message: string, keptRoom: string}} Waiter
 * @typedef {{namespace: string, pods: number, waitingPods: number, bookedBytes: number, isExact: boolean,
 *   quotas: {text: string}[]}} Team
 * @typedef {{nodes: number, nodesWithCards: number, cards: number, closedCardsByState: Record<string, number>,
 *   sizeBytes: number, bookedBytes: number | null, namespaceBookedBytes: number | null,
 *   freeBytes: number | null, scatteredBytes: number | null, largestFitBytes: number | null,
 *   largestFitNode: string, waitingPods: number}} Summary
 * @typedef {{from: number, waitingFrom: number, size: number, namespaces: string[], models: string[]}} Page
 * @typedef {{summary: Summary, nodes: GpuNode[], teams: Team[], waiting: Waiter[],
 *   notes: string[], page: Page}} Status
 */

const MIB = 2 ** 20;
const GIB = 2 ** 30;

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
export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/**
 * In its largest whole unit.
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
 * A namespace keeps its colour from card to card, between green and violet: red is for trouble.
 * @param {string} namespace
 * @param {HTMLElement} box
 */
function coloured(namespace, box) {
  const hue = 140 + [...namespace].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0)) % 151, 7);
  box.style.setProperty("--hue", String(hue));
  return box;
}

/**
 * @param {Slice} pod
 * @param {URLSearchParams} query
 */
function isSought(pod, query) {
  const part = (query.get("pod") ?? "").trim().toLowerCase();
  return part !== "" && (part.includes("/") ? `${pod.namespace}/${pod.name}` : pod.name).includes(part);
}

/**
 * @param {Slice} pod
 * @param {number} whole
 * @param {URLSearchParams} query
 */
function drawSlice(pod, whole, query) {
  const slice = element("div", isSought(pod, query) ? "slice sought" : "slice");
  if (pod.usedBytes !== null)
    slice.append(withWidth(element("div", "used"), pod.usedBytes / pod.bookedBytes));
  // A name that is too long loses its middle, since its end tells it from its replicas.
  slice.append(
    element("span", "name", element("span", "start", pod.name.slice(0, -5)), pod.name.slice(-5)),
    element("span", "share", ` · ${exactSize(pod.bookedBytes)}${activity(pod)}`),
  );
  slice.title = `${pod.namespace}/${pod.name}: ${exactSize(pod.bookedBytes)}`;
  return withWidth(coloured(pod.namespace, slice), pod.bookedBytes / whole);
}

/** @param {Card} card */
function drawDetails(card) {
  const rows = card.pods.map((pod) => ({
    key: `${pod.namespace}/${pod.name}`,
    cells: [
      `${pod.namespace}/${pod.name}${pod.cardIsKnown ? "" : " (its card is not known)"}`,
      [exactSize(pod.bookedBytes), ...(pod.migInstances ?? [])].join(" · "),
      size(pod.usedBytes),
      size(pod.peakBytes),
      pod.computePercent > 0 ? `${pod.computePercent}%` : "none",
      pod.gpuSeconds === null ? "not known" : `${duration(pod.gpuSeconds)}${activity(pod)}`,
    ],
  }));
  const headings = ["Pod", "Booked", "In use", "Peak", "Compute share", "GPU time"];
  const links = (card.links ?? []).map(
    (link) => `to card ${link.index} by ${link.nvlinks > 0 ? counted(link.nvlinks, "NVLink") : link.pcie}`,
  );
  const facts = [card.uuid];
  if (card.numaNode !== undefined) facts.push(`NUMA node ${card.numaNode}`);
  if (links.length > 0) facts.push(`linked ${links.join(", ")}`);
  return [element("p", "faint", facts.join(" · ")), ...(rows.length > 0 ? [table(headings, rows)] : [])];
}

/**
 * @param {Card} card
 * @param {URLSearchParams} query
 */
function drawCard(card, query) {
  const booked = card.visibleBookedBytes;
  const whole = Math.max(card.sizeBytes, booked);
  const slices = card.pods.map((pod) => drawSlice(pod, whole, query));
  const bar = element("span", card.state === "healthy" ? "bar" : "bar closed", ...slices);
  /** @type {(label: string, bytes: number) => void} */
  const addRest = (label, bytes) => {
    if (bytes <= 0) return;
    bar.append(withWidth(element("div", "slice others", element("span", "share", label)), bytes / whole));
  };
  const others = card.pods.reduce((left, pod) => left - pod.bookedBytes, booked);
  addRest(query.has("namespace") ? "other namespaces" : "other processes", others);
  if (card.bookedBytes === null) addRest("not known", whole - booked);
  // kubectl inspect gpushare goes by the minor number.
  const minor = card.minor === card.index ? "" : ` (GPU${card.minor})`;
  const device = card.mig?.device === undefined ? "" : `:${card.mig.device}`;
  const onDemand = card.mig && !device ? " (MIG on demand)" : "";
  const name = element("span", "", `${card.index}${device}${minor} · ${card.model}${onDemand}`);
  const why = card.fault || card.cordonReason;
  if (card.state !== "healthy")
    name.append(" ", element("strong", "trouble", why ? `${card.state}: ${why}` : card.state));
  const bound = card.bookedBytes === null ? "at least " : "";
  const figures = element("span", "figures", `${bound}${size(booked)} of ${size(card.sizeBytes)}`);
  if (card.usedBytes !== null) figures.append(element("span", "faint", ` · ${size(card.usedBytes)} in use`));
  if (card.busyPercent) figures.append(element("span", "faint", ` · ${card.busyPercent}% busy`));
  const details = element(
    "details",
    "",
    element("summary", "card", name, bar, figures),
    ...drawDetails(card),
  );
  const hasSought = card.pods.some((pod) => isSought(pod, query));
  details.toggleAttribute("open", hasSought);
  return keyed(`${card.uuid} ${hasSought}`, details);
}

/**
 * @param {GpuNode} node
 * @param {URLSearchParams} query
 */
export function drawNode(node, query) {
  const leftOut = node.leftOut.map(
    (card) => `Card ${card.index} is not offered, because ${card.fault}; ${card.remedy}`,
  );
  const problem = [node.problem, ...leftOut].filter(Boolean).map((text) => element("p", "trouble", text));
  const cards = node.cards.map((card) => drawCard(card, query));
  return keyed(node.name, element("article", "node", element("h3", "", node.name), ...problem, ...cards));
}

/** @param {Summary} all */
export function drawSummary(all) {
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

/** @param {Waiter[]} waiting */
export function drawWaiting(waiting) {
  const rows = waiting.map((pod) => ({
    key: `${pod.namespace}/${pod.name}`,
    cells: [
      `${pod.namespace}/${pod.name}`,
      pod.reason,
      [pod.message, pod.keptRoom].filter(Boolean).join("; "),
    ],
  }));
  return table(["Pod", "Reason", "Why"], rows);
}

/** @param {Team[]} teams */
export function drawTeams(teams) {
  const rows = teams.map((team) => ({
    key: team.namespace,
    cells: [
      element("span", "", coloured(team.namespace, element("span", "swatch filled")), team.namespace),
      String(team.pods),
      String(team.waitingPods),
      `${team.isExact ? "" : "at least "}${size(team.bookedBytes)}`,
      team.quotas.map((quota) => quota.text).join("; ") || "none",
    ],
  }));
  return table(["Namespace", "Pods", "Waiting", "Booked", "Quota"], rows);
}
