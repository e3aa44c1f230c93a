// Keeping the page current. A message of the live stream only says that it is time to fetch the page again.

import { fetchPage, updateRegions } from "./regions.js";

const LEAST_GAP_MS = 1000;
const IDLE_REFRESH_MS = 30_000;
// The server sends a mark every 25 s.
const SILENCE_MS = 60_000;
const ACCESS_ENDED = 1008;
const LABELS = { connecting: "Connecting", live: "Live", paused: "Paused", lost: "Reconnecting" };

const { root, live: types, about, workspace } = document.body.dataset;
const indicator = document.getElementById("connection");
let socket, silence, retry, refreshTimer;
let failures = 0, earliest = 0, dueAt = Infinity, isRefreshing = false, isStale = false, isPaused = false;

function show(state) {
  indicator.dataset.state = state;
  indicator.textContent = LABELS[state];
  indicator.title = isPaused ? "Resume live updates" : "Pause live updates";
}

function connect() {
  const query = new URLSearchParams({ marks: true, type: types || "alert" });
  if (workspace) query.set("workspace", workspace);
  // After a break the page is fetched anew, so only the first connection has anything to catch up on.
  if (indicator.dataset.state === "connecting") query.set("after", document.body.dataset.cursor);
  socket = new WebSocket(`${location.origin.replace("http", "ws")}${root}/api/v1/live?${query}`);
  socket.onopen = () => {
    if (indicator.dataset.state !== "connecting") refreshIn(0);
    failures = 0;
    show("live");
  };
  socket.onmessage = ({ data }) => {
    clearTimeout(silence);
    silence = setTimeout(reconnect, SILENCE_MS);
    // Thousands may come in a second, so they are not even parsed.
    const isNews = about ? data.includes(about) || data.includes('"type":"reload"') : !data.includes('"type":"mark"');
    if (isNews) refreshIn(0);
  };
  socket.onclose = ({ code }) => (code === ACCESS_ENDED ? reloadOnceIdle() : reconnect());
}

// A form that ended the access, as signing out does, is about to lead to its own next page.
function reloadOnceIdle() {
  if (document.querySelector("form[aria-busy]")) setTimeout(reloadOnceIdle, LEAST_GAP_MS);
  else location.reload();
}

function disconnect() {
  clearTimeout(silence);
  clearTimeout(retry);
  if (!socket) return;
  socket.onopen = socket.onmessage = socket.onclose = null;
  socket.close();
}

function reconnect() {
  disconnect();
  show("lost");
  retry = setTimeout(connect, Math.min(500 * 2 ** failures++, 10_000));
}

function refreshIn(wait) {
  isStale ||= !wait;
  const at = Math.max(performance.now() + wait, earliest);
  if (isRefreshing || at >= dueAt) return;
  clearTimeout(refreshTimer);
  dueAt = at;
  refreshTimer = setTimeout(refresh, at - performance.now());
}

async function refresh() {
  dueAt = Infinity;
  if (isPaused || !types) return;
  // A tab in the background only keeps its title current.
  if (document.hidden && performance.now() < earliest + IDLE_REFRESH_MS) return refreshIn(IDLE_REFRESH_MS);
  const began = performance.now();
  [isRefreshing, isStale] = [true, false];
  // A failure shows in the connection's state, and the next refresh tries again.
  await fetchPage(location.href, "refresh").then(updateRegions, () => {});
  isRefreshing = false;
  // However busy the stream, one page takes at most a tenth of the server's time.
  earliest = began + Math.max(LEAST_GAP_MS, 10 * (performance.now() - began));
  refreshIn(isStale ? 0 : idleWait());
}

function idleWait() {
  return document.querySelector("[data-poll]") ? 2 * LEAST_GAP_MS : IDLE_REFRESH_MS;
}

export function followChanges() {
  if (!indicator) return;
  indicator.hidden = false;
  show("connecting");
  connect();
  refreshIn(idleWait());
  indicator.addEventListener("click", () => {
    isPaused = !isPaused;
    disconnect();
    show(isPaused ? "paused" : "lost");
    if (!isPaused) connect();
  });
  document.addEventListener("visibilitychange", () => document.hidden || refreshIn(0));
}
