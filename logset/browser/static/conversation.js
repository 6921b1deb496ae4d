
// A conversation grows at both ends by fetching the adjacent ranges of its log.
// The page's #older and #newer elements hold the links to those ranges.

const loadMargin = 1500; // pixels from an end at which more entries load
const timeFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
let isLoadingOlder = false;
let isLoadingNewer = false;
let isExpanded = false;

const getElement = (id) => document.getElementById(id);
const getDistanceToBottom = () => document.documentElement.scrollHeight - innerHeight - scrollY;
const isAtBottom = () => getDistanceToBottom() < 60 && !document.querySelector("#newer > a");

function scrollToBottom() {
  scrollTo(0, document.documentElement.scrollHeight);
}

function prepareEntries(root) {
  for (const time of root.querySelectorAll(".links time")) time.textContent = timeFormat.format(new Date(time.dateTime));
  if (isExpanded) for (const details of root.querySelectorAll("details")) details.open = true;
}

// pairToolResults moves each result to its call, if the two were fetched separately.
function pairToolResults() {
  const unanswered = new Map();
  for (const tool of document.querySelectorAll("[data-call], [data-result]")) {
    const { call: callKey, result: resultKey } = tool.dataset;
    if (callKey) {
      const earlier = callKey.startsWith("id:") ? [] : (unanswered.get(callKey) ?? []);
      unanswered.set(callKey, [...earlier, tool]);
      continue;
    }
    const call = unanswered.get(resultKey)?.shift();
    if (!call) continue;
    const entry = tool.parentElement;
    delete call.dataset.call;
    call.open ||= tool.open;
    call.querySelector(".outcome").replaceWith(tool.querySelector(".outcome"));
    call.append(tool.querySelector(".result"));
    tool.remove();
    if (entry.childElementCount === 0) entry.remove();
  }
}

// insertEntries adds the entries of a fetched page at one end, and keeps the visible ones in place.
function insertEntries(next, boundaryId) {
  const anchors = findVisibleRows(".entry");
  const entries = next.getElementById("entries");
  prepareEntries(entries);
  if (entries.childElementCount > 0) getElement("no-entries")?.remove();
  getElement("entries")[boundaryId === "older" ? "prepend" : "append"](...entries.children);
  patchNode(getElement(boundaryId), next.getElementById(boundaryId), []);
  pairToolResults();
  const anchor = anchors.find(({ element }) => element.isConnected);
  if (anchor) scrollToOffset(anchor.element, anchor.top);
}

// replaceConversation shows another range of the log, or the problem that prevents it.
async function replaceConversation(url, signal) {
  const next = await fetchPage(url, signal);
  if (next.getElementById("conversation")) document.querySelector("main").replaceWith(next.querySelector("main").cloneNode(true));
  patchPage(next);
  etag = "";
  prepareEntries(document);
}

async function loadOlderEntries() {
  const link = document.querySelector("#older > a");
  if (!link || isLoadingOlder || scrollY > loadMargin) return;
  isLoadingOlder = true;
  try {
    const url = link.href;
    const next = await fetchPage(url, AbortSignal.timeout(requestTimeout));
    if (!next.getElementById("entries") || !link.isConnected || link.href !== url) return;
    insertEntries(next, "older");
  } catch {
    return showStatus("Offline");
  } finally {
    isLoadingOlder = false;
  }
  loadOlderEntries();
}

async function updateConversation(signal) {
  const newerURL = getElement("newer")?.dataset.url;
  if (!newerURL) {
    // The page shows an error, and there is no position to continue from.
    const next = await fetchPage(location.href, signal);
    patchPage(next);
    if (getElement("newer")?.dataset.url) restoreConversationPosition();
    return;
  }
  if (document.querySelector("#newer > a") && getDistanceToBottom() > loadMargin) return;
  const next = await fetchPage(newerURL, signal, etag);
  if (!next) return;
  const wasAtBottom = isAtBottom();
  const isStale = !next.getElementById("entries"); // the log was rewritten or removed
  const isBurst = wasAtBottom && next.querySelector("#newer > a"); // more than a page arrived
  if (isStale || isBurst) {
    const endURL = getElement("end-link").href;
    await replaceConversation(endURL, signal);
    history.replaceState(null, "", endURL);
    scrollToBottom();
    return loadOlderEntries();
  }
  etag = next.body.dataset.etag;
  const isLiveEntry = !document.querySelector("#newer > a") && next.querySelector(".entry");
  insertEntries(next, "newer");
  if (wasAtBottom) scrollToBottom();
  else if (isLiveEntry) getElement("unread").hidden = false;
}

async function loadNewerEntries() {
  if (isLoadingNewer || !document.querySelector("#newer > a") || getDistanceToBottom() > loadMargin) return;
  isLoadingNewer = true;
  await refresh();
  isLoadingNewer = false;
}

function captureConversationPosition(clicked) {
  if (!getElement("conversation")) return null;
  const focusedEntry = clicked?.closest(".entry") ?? document.activeElement.closest(".entry");
  const anchor = findVisibleRows(".entry")[0];
  if (!anchor || (isAtBottom() && !focusedEntry)) return { isAtEnd: true };
  return { url: anchor.element.querySelector(".permalink").href, top: anchor.top, hasFocus: anchor.element === focusedEntry };
}

async function restoreConversationPosition(position, isFromCache) {
  const conversation = getElement("conversation");
  if (isFromCache || !conversation) return;
  prepareEntries(document);
  const target = document.querySelector(".entry[aria-current]");
  const { initialPosition } = conversation.dataset;
  if (position?.url && position.url !== target?.querySelector(".permalink").href) {
    await refresh((signal) => replaceConversation(position.url, signal));
    const anchor = document.querySelector(".entry[aria-current]");
    if (anchor) {
      anchor.removeAttribute("aria-current");
      for (const details of anchor.querySelectorAll("details")) details.open = false;
      scrollToOffset(anchor, position.top);
      if (position.hasFocus) anchor.focus({ preventScroll: true });
    }
  } else if (target) {
    const firstMatch = highlightWords(target, conversation.dataset.searchText);
    target.scrollIntoView({ block: target.offsetHeight > innerHeight / 2 ? "start" : "center" });
    if (firstMatch) revealRange(firstMatch);
    target.focus({ preventScroll: true });
  } else if (initialPosition === "end") {
    scrollToBottom();
  }
  loadOlderEntries();
}

// highlightWords marks the words of searchText in root, and returns the first range.
function highlightWords(root, searchText) {
  const words = searchText.match(/[\p{L}\p{N}]+/gu);
  if (!words || !CSS.highlights) return null;
  const pattern = new RegExp(words.map((word) => (/^\w+$/.test(word) ? `(?<![a-z0-9])${word}(?![a-z0-9])` : word)).join("|"), "giu");
  const ranges = [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    for (const { 0: text, index } of walker.currentNode.data.matchAll(pattern)) {
      const range = new Range();
      range.setStart(walker.currentNode, index);
      range.setEnd(walker.currentNode, index + text.length);
      ranges.push(range);
    }
  }
  CSS.highlights.set("search", new Highlight(...ranges));
  return ranges[0];
}

// revealRange scrolls a block of output, and then the page, until range is visible.
function revealRange(range) {
  const scroller = range.startContainer.parentElement.closest("pre, dd, .value");
  scroller?.scrollBy(0, range.getBoundingClientRect().top - scroller.getBoundingClientRect().top - scroller.clientHeight / 2);
  const { top } = range.getBoundingClientRect();
  if (top > innerHeight * 0.8) scrollBy(0, top - innerHeight / 2);
}

function toggleAllDetails() {
  const anchor = findVisibleRows(".entry")[0];
  isExpanded = !isExpanded;
  for (const details of document.querySelectorAll(".entry details")) details.open = isExpanded;
  if (anchor) scrollToOffset(anchor.element, Math.max(anchor.top, 0));
}

// A problem page has the same breadcrumbs, and becomes a conversation once the log exists.
if (document.querySelector("#breadcrumbs a + span")) {
  Object.assign(page, { update: updateConversation, capturePosition: captureConversationPosition, restorePosition: restoreConversationPosition });
  shortcuts.set("g", () => clickElement("#start-link")).set("G", () => clickElement("#end-link")).set("e", toggleAllDetails);
  addEventListener("scroll", () => {
    if (getElement("unread") && isAtBottom()) getElement("unread").hidden = true;
    loadOlderEntries();
    loadNewerEntries();
  });
  document.addEventListener("click", (event) => {
    if (event.target.id === "unread") scrollToBottom();
    // A link to the current URL would otherwise restore the saved position.
    if (event.target.matches("#start-link, #end-link") && event.target.href === location.href) history.replaceState(null, "");
  });
}
