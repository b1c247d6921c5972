// Makes elements, and brings those on the page up to date. Strings go in as text, never as markup.

/**
 * @param {string} tag
 * @param {string} className
 * @param {...(string | Node)} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

/**
 * An element stays on the page for as long as one with its key is drawn, whatever comes and goes around it.
 * @param {string} key
 * @param {HTMLElement} made
 */
export function keyed(key, made) {
  made.dataset.key = key;
  return made;
}

/**
 * On a narrow screen each row becomes a block, in which a cell is labelled with its heading.
 * @param {string[]} headings
 * @param {{key: string, cells: (string | Node)[]}[]} rows
 */
export function table(headings, rows) {
  /** @type {(content: string | Node, column: number) => HTMLElement} */
  const cell = (content, column) => {
    const made = element("td", "", content);
    made.dataset.label = headings[column];
    return made;
  };
  return element(
    "table",
    "",
    element("tr", "headings", ...headings.map((heading) => element("th", "", heading))),
    ...rows.map(({ key, cells }) => keyed(key, element("tr", "", ...cells.map(cell)))),
  );
}

/** @param {Node} node */
function keyOf(node) {
  return node instanceof HTMLElement ? node.dataset.key : undefined;
}

/**
 * Whether a card is open is left to the reader.
 * @param {Node} shown
 * @param {Node} wanted
 */
function patch(shown, wanted) {
  if (!(shown instanceof HTMLElement && wanted instanceof HTMLElement)) {
    if (shown.nodeValue !== wanted.nodeValue) shown.nodeValue = wanted.nodeValue;
    return;
  }
  if (shown.className !== wanted.className) shown.className = wanted.className;
  if (shown.title !== wanted.title) shown.title = wanted.title;
  if (shown.style.cssText !== wanted.style.cssText) shown.style.cssText = wanted.style.cssText;
  update(shown, [...wanted.childNodes]);
}

/**
 * Gives the parent these children. It changes only what differs, so that the reader keeps the focus, the
 * selected text and the scroll position.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
export function update(parent, children) {
  const keys = new Set(children.map(keyOf));
  const byKey = new Map([...parent.childNodes].map((node) => [keyOf(node), node]));
  byKey.delete(undefined);
  for (const [key, node] of byKey) if (!keys.has(key)) node.remove();
  let next = parent.firstChild;
  for (const wanted of children) {
    const isAlike = next && keyOf(next) === keyOf(wanted) && next.nodeName === wanted.nodeName;
    const shown = isAlike ? next : byKey.get(keyOf(wanted));
    if (shown && shown === next) next = shown.nextSibling;
    else parent.insertBefore(shown ?? wanted, next);
    if (shown) patch(shown, wanted);
  }
  while (next?.nextSibling) next.nextSibling.remove();
  next?.remove();
}
