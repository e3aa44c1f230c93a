// Fetching a page again, and bringing the regions of this one into line with it.

const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium", hourCycle: "h23" });
const MINUTE = new Intl.DateTimeFormat(undefined, { timeStyle: "short", hourCycle: "h23" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "long", hourCycle: "h23" });
const MOST_ROWS = 1000;

// The server writes times in UTC, since only the browser knows the reader's zone.
export function localize(page) {
  for (const element of page.querySelectorAll("time")) {
    const time = new Date(element.dateTime);
    const day = time.toDateString() === new Date().toDateString() ? "" : `${DAY.format(time)}, `;
    element.title = FULL.format(time);
    if (element.dataset.as === "clock") element.textContent = day + CLOCK.format(time);
    if (element.dataset.as === "minute") element.textContent = MINUTE.format(time);
  }
  for (const title of page.querySelectorAll("title[data-at]")) {
    const time = new Date(title.dataset.at);
    title.textContent = `${DAY.format(time)}, ${MINUTE.format(time)}\n${title.textContent}`;
  }
}

export async function fetchPage(url, purpose) {
  const response = await fetch(url, { headers: { "X-Console": purpose } });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error((await response.json()).message);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  localize(page);
  return page;
}

export function updateRegions(page) {
  document.title = page.title;
  document.body.dataset.cursor = page.body.dataset.cursor;
  for (const region of document.querySelectorAll("[data-region]")) {
    const fresh = page.getElementById(region.id);
    if (fresh && !isInUse(region)) morph(region, fresh);
  }
}

function isInUse(region) {
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && region.contains(selection.anchorNode);
  return isSelected || region.querySelector("[name=ids]:checked, [aria-busy], .form-error");
}

// Nodes stay where they can, and with them the focus, scrolling and whatever was unfolded.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  if (old.querySelector(":scope > table > [data-extended]")) return addNewRows(old, fresh);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== fresh.getAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
  }
  const byId = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  let next = old.firstChild;
  for (const wanted of [...fresh.childNodes]) {
    const kept = wanted.id ? byId.get(wanted.id) : !next?.id && next?.nodeName === wanted.nodeName && next;
    if (!kept) {
      old.insertBefore(marked(wanted), next);
      continue;
    }
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept, next);
    morph(kept, wanted);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

// A list that was continued holds more than a fresh page does, so nothing is taken from it.
function addNewRows(list, fresh) {
  const rows = list.querySelector("tbody");
  const first = rows.firstElementChild;
  for (const row of fresh.querySelectorAll("tbody > tr")) {
    const known = document.getElementById(row.id);
    if (known) morph(known, row);
    else rows.insertBefore(marked(row), first);
  }
  if (rows.children.length > MOST_ROWS) location.reload();
}

function marked(node) {
  if (node.nodeName === "TR" && node.id) node.classList.add("arrived");
  return node;
}

// A search answers when its time is up. Go on until the page is full, the end is reached, or the reader stops it.
export async function continueSearch() {
  const list = document.querySelector("[data-limit]");
  const unfinished = () => list?.querySelector("#more[data-unfinished]");
  for (let more; (more = unfinished()) && !list.dataset.stopped; ) {
    const rows = list.querySelector("tbody");
    rows.dataset.extended = "";
    more.querySelector("[data-stop]").hidden = false;
    const page = await fetchPage(more.querySelector("[rel=next]").href, "more");
    rows.append(...page.querySelectorAll("[data-limit] tbody > tr"));
    rows.parentElement.hidden = !rows.children.length;
    more.replaceWith(page.getElementById("more"));
    list.querySelector("#more .empty")?.toggleAttribute("hidden", rows.children.length > 0);
    if (rows.children.length >= Number(list.dataset.limit)) return;
  }
}
