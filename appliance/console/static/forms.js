// Forms work without this. With it, a refusal appears beside what was typed, and filters apply as they change.

import { fetchPage } from "./regions.js";

const ERROR_SHOWN_MS = 15_000;
const TRIAL_DELAY_MS = 300;
const TRIAL_FIELDS = ["workspace", "sources", "events", "resources", "when"];

function showError(form, message) {
  const notice = document.getElementById("form-error").content.firstElementChild.cloneNode(true);
  notice.querySelector("div").textContent = message[0].toUpperCase() + message.slice(1);
  const place = form.querySelector(":scope > footer") ?? form.closest("table, header");
  place ? place.before(notice) : form.append(notice);
  notice.scrollIntoView({ block: "nearest" });
  // A live region holds still while it shows an error.
  if (notice.closest("[data-region]")) setTimeout(() => notice.remove(), ERROR_SHOWN_MS);
}

async function post(form, submitter) {
  const action = submitter?.getAttribute("formaction") ?? form.getAttribute("action");
  const body = new URLSearchParams(new FormData(form, submitter));
  for (const old of document.querySelectorAll(".form-error")) old.remove();
  form.setAttribute("aria-busy", "true");
  try {
    const response = await fetch(action, { method: "POST", body, headers: { "X-Console": "form" } });
    const answer = await response.json();
    if (response.ok) return location.assign(answer.location);
    showError(form, answer.message);
  } catch {
    showError(form, "Hookstead did not answer. Reload the page to see whether this was done.");
  }
  form.removeAttribute("aria-busy");
}

function filter(form) {
  const given = [...new FormData(form)].filter(([, value]) => value);
  location.assign(form.getAttribute("action") + (given.length ? `?${new URLSearchParams(given)}` : ""));
}

function submit(event) {
  const { target: form, submitter } = event;
  if (form.matches("[data-plain], [method=dialog]")) return;
  event.preventDefault();
  const question = submitter?.dataset.confirm;
  if (form.hasAttribute("aria-busy") || (question && !confirm(question))) return;
  form.getAttribute("method") === "post" ? post(form, submitter) : filter(form);
}

// A part marked data-when="field=a,b" shows, and is sent, only while that field has one of those values.
function showWhatApplies() {
  for (const part of document.querySelectorAll("[data-when]")) {
    const [name, values] = part.dataset.when.split("=");
    part.hidden = part.disabled = !values.split(",").includes(part.form.elements[name].value);
  }
}

function keepTrying(trial) {
  const form = document.getElementById(trial.dataset.form);
  let timer, latest;
  async function run() {
    const fields = [...form.elements].filter((one) => TRIAL_FIELDS.includes(one.name));
    const given = fields.filter((one) => one.type !== "checkbox" || one.checked).map((one) => [one.name, one.value]);
    const asked = (latest = fetchPage(`${trial.dataset.url}?${new URLSearchParams(given)}`, "trial"));
    const page = await asked;
    if (asked === latest) trial.replaceChildren(...page.body.childNodes);
  }
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(run, TRIAL_DELAY_MS);
  });
  run();
}

export function enhanceForms() {
  document.addEventListener("submit", submit);
  document.addEventListener("change", ({ target }) => {
    if (target.matches("[data-filter] select")) target.form.requestSubmit();
    if (target.matches("[data-tick-all]")) {
      for (const box of target.closest("table").querySelectorAll("[name=ids]")) box.checked = target.checked;
    }
    showWhatApplies();
  });
  showWhatApplies();
  document.querySelectorAll("[data-form]").forEach(keepTrying);
  document.querySelector("[data-at-once]")?.submit();
}
