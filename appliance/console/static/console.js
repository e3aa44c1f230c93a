// Where every page starts: clicks, keys and the theme.

import { enhanceForms } from "./forms.js";
import { followChanges } from "./live.js";
import { continueSearch, fetchPage, localize, updateRegions } from "./regions.js";

const YEAR_SECONDS = 365 * 86400;

const CLICKS = {
  "[data-copy]": async (button) => {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source);
    await navigator.clipboard.writeText(source.textContent);
    const label = button.textContent;
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = label), 1500);
  },
  "[data-stop]": (button) => {
    button.closest("[data-limit]").dataset.stopped = "true";
    button.hidden = true;
  },
  "[data-swap]": async (link, event) => {
    event.preventDefault();
    history.replaceState(null, "", link.href);
    updateRegions(await fetchPage(link.href, "refresh"));
  },
  "#theme": () => {
    const page = document.documentElement;
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const theme = (page.dataset.theme ?? system) === "dark" ? "light" : "dark";
    page.dataset.theme = theme;
    // Choosing what the system has goes back to following the system.
    document.cookie = `hookstead_theme=${theme}; path=/; samesite=lax; max-age=${theme === system ? 0 : YEAR_SECONDS}`;
  },
  "#show-keys": () => document.getElementById("keys").showModal(),
  "a, button, input, select, label, summary": () => {},
  tr: (row) => getSelection().isCollapsed && row.querySelector(".row-link")?.click(),
};

function click(event) {
  for (const [selector, act] of Object.entries(CLICKS)) {
    const element = event.target.closest(selector);
    if (element) return void act(element, event);
  }
}

function moveAmongRows(step) {
  const links = [...document.querySelectorAll(".row-link")];
  links[Math.max(links.indexOf(document.activeElement) + step, 0)]?.focus();
}

const KEYS = {
  "/": () => document.querySelector("[data-filter] input:not([type=hidden])")?.focus(),
  j: () => moveAmongRows(1),
  k: () => moveAmongRows(-1),
  "?": () => document.getElementById("keys")?.showModal(),
};
let lastKey;

function press(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  const place = lastKey === "g" && document.querySelector(`nav [data-key="${CSS.escape(event.key)}"]`);
  const act = place ? () => place.click() : KEYS[event.key];
  lastKey = event.key;
  if (!act) return;
  event.preventDefault();
  act();
}

document.addEventListener("click", click);
document.addEventListener("keydown", press);
for (const current of document.querySelectorAll("nav [aria-current]")) {
  const nav = current.closest("nav");
  nav.scrollLeft = current.offsetLeft - (nav.clientWidth - current.clientWidth) / 2;
}
// A page that comes back from the browser's memory has stale data, and forms that are still busy.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
localize(document);
enhanceForms();
followChanges();
continueSearch();
