// Live updates. Each poll is a short request and a hidden tab makes none, so
// any number of tabs fit in the browser's limit on connections.
//
// The scripts of a page are concatenated into one module.

const pollInterval = 1000;
const requestTimeout = 30000;
const statusButton = document.getElementById("live");
let etag = document.body.dataset.etag;
let pollTimer, activeRequest;

// A section's script may replace these functions.
const page = { update: updatePage, capturePosition: captureRowPosition, restorePosition: restoreRowPosition };

// The setting is stored for the tab, so it survives paging and Back.
function isPaused() {
  return sessionStorage.getItem("agentstorage-paused") === "true";
}

function togglePause() {
  sessionStorage.setItem("agentstorage-paused", !isPaused());
  showStatus();
  cancelRefresh();
  scheduleRefresh(0);
}

function showStatus(status = isPaused() ? "Paused" : "Live") {
  statusButton.hidden = false;
  statusButton.className = status.toLowerCase();
  if (statusButton.textContent !== status) statusButton.textContent = status;
}

function cancelRefresh() {
  clearTimeout(pollTimer);
  activeRequest?.abort();
}

function scheduleRefresh(delay) {
  clearTimeout(pollTimer);
  // A page that reports progress finishes even while updates are paused.
  const isEnabled = !isPaused() || document.querySelector("[aria-busy]");
  if (isEnabled && !document.hidden) pollTimer = setTimeout(refresh, delay);
}

// refresh runs one update in place of any that is in progress, and schedules the next.
async function refresh(update = page.update) {
  cancelRefresh();
  const { signal } = (activeRequest = new AbortController());
  const startTime = performance.now();
  let status;
  try {
    await update(signal);
  } catch {
    status = "Offline";
  }
  if (signal.aborted) return;
  showStatus(status);
  // A page that is slow to render is requested less often.
  scheduleRefresh(Math.min(Math.max(pollInterval, 4 * (performance.now() - startTime)), 5 * pollInterval));
}

// fetchPage returns the document at url, or null if knownETag is still current.
async function fetchPage(url, signal, knownETag = "") {
  const response = await fetch(url, {
    headers: knownETag ? { "If-None-Match": knownETag } : {},
    signal: AbortSignal.any([signal, AbortSignal.timeout(requestTimeout)]),
  });
  if (response.status === 304) return null;
  if (response.status === 401) location.reload();
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!next.getElementById("live")) throw new Error(`unexpected response with status ${response.status}`);
  await pointerRelease;
  signal.throwIfAborted();
  return next;
}

// updatePage shows other processes' changes, and keeps the visible rows at their offsets.
async function updatePage(signal) {
  const next = await fetchPage(location.href, signal, etag);
  if (!next) return;
  const anchors = scrollY > 0 ? findVisibleRows() : [];
  flashElements(patchPage(next));
  const anchor = anchors.find(({ element }) => element.isConnected);
  if (anchor) scrollToOffset(anchor.element, anchor.top);
  revealHighlightedRow();
}

// A patch between pointerdown and click could move the link that is being clicked.
let pointerRelease;
document.addEventListener("pointerdown", () => {
  pointerRelease = new Promise((resolve) => {
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(resolve, 50), { once: true });
    setTimeout(resolve, pollInterval); // a native menu consumes pointerup
  });
});

statusButton.addEventListener("click", togglePause);
document.addEventListener("visibilitychange", () => scheduleRefresh(0));
addEventListener("pagehide", cancelRefresh);
addEventListener("pageshow", ({ persisted }) => persisted && startPage(true));

function startPage(isFromCache) {
  document.documentElement.classList.add("scripted");
  showStatus();
  scheduleRefresh(isFromCache ? 0 : pollInterval);
  page.restorePosition(history.state?.position, isFromCache);
}

// This runs after the rest of the module.
queueMicrotask(() => startPage(false));
