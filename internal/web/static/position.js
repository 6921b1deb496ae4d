
// The reading position is kept in history.state as a row and its offset, since
// a pixel offset points at another row once rows have been added.

history.scrollRestoration = "manual";
let saveTimer;
let hasRevealedRow = false;

function savePosition(clicked) {
  clearTimeout(saveTimer);
  history.replaceState({ position: page.capturePosition(clicked) }, "");
}

function scheduleSavePosition() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(savePosition, 200);
}

addEventListener("scroll", scheduleSavePosition);
document.addEventListener("focusin", scheduleSavePosition);
document.addEventListener("click", ({ target }) => target.closest("a") && savePosition(target), true);

// findVisibleRows returns the elements in the viewport with their offsets, the current one first.
function findVisibleRows(selector = "[data-row], .data > div") {
  const isCurrent = ({ element }) => element.matches("[aria-current], :focus-within");
  return [...document.querySelectorAll(selector)]
    .map((element) => ({ element, ...element.getBoundingClientRect().toJSON() }))
    .filter(({ top, bottom }) => bottom > 0 && top < innerHeight)
    .sort((a, b) => isCurrent(b) - isCurrent(a));
}

function scrollToOffset(element, top) {
  scrollBy(0, element.getBoundingClientRect().top - top);
}

function captureRowPosition(clicked) {
  const focused = clicked ?? document.activeElement;
  const focusedRow = focused.closest("[data-row]") ?? document.activeElement.closest("[data-row]");
  const row = focusedRow ?? (scrollY > 0 ? findVisibleRows("[data-row]")[0]?.element : null);
  return {
    scrollY,
    key: row?.dataset.key,
    top: row?.getBoundingClientRect().top,
    hasFocus: Boolean(focusedRow),
    focusedName: focused.name,
    focusedHref: focused.getAttribute("href"),
  };
}

async function restoreRowPosition(position, isFromCache) {
  if (!position) return revealHighlightedRow();
  hasRevealedRow = true;
  const findRow = () => [...document.querySelectorAll("[data-row]")].find((row) => row.dataset.key === position.key);
  // Newer rows may have moved the row to another page, which the server can find.
  const mayHaveMoved = isFromCache ? !isPaused() : !findRow();
  if (position.key && mayHaveMoved && document.querySelector("[data-finds-rows]")) {
    await refresh(async (signal) => {
      const url = new URL(location.href);
      url.searchParams.set("row", position.key);
      patchPage(await fetchPage(url, signal));
      history.replaceState(history.state, "", document.body.dataset.canonicalUrl || location.href);
    });
  }
  const row = findRow();
  if (row) scrollToOffset(row, position.top);
  else scrollTo(0, position.scrollY);
  const isFocused = (element) => (position.focusedName ? element.name === position.focusedName : element.getAttribute("href") === position.focusedHref);
  const focused = position.hasFocus ? row?.querySelector(".open") : [...document.querySelectorAll("a[href], [name]")].find(isFocused);
  if (position.hasFocus || position.focusedName || position.focusedHref) focused?.focus({ preventScroll: true });
}

// revealHighlightedRow scrolls to the highlighted row and focuses it, once.
function revealHighlightedRow() {
  const row = document.querySelector("[data-row][aria-current]");
  if (hasRevealedRow || !row) return;
  hasRevealedRow = true;
  const { top, bottom } = row.getBoundingClientRect();
  if (top < innerHeight * 0.2 || bottom > innerHeight * 0.8) row.scrollIntoView({ block: "center" });
  if (document.activeElement === document.body) row.querySelector(".open").focus({ preventScroll: true });
}
