// Keyboard shortcuts, and whole rows as links.

// moveFocus focuses the next or previous row, or the first visible one if none has the focus.
function moveFocus(step) {
  const rows = [...document.querySelectorAll("[data-row]")].filter((row) => row.checkVisibility());
  const index = rows.indexOf(document.activeElement.closest("[data-row]"));
  const viewportTop = Math.max(...[...document.querySelectorAll(".top, th")].map((header) => header.getBoundingClientRect().bottom));
  const row = index < 0 ? (rows.find((row) => row.getBoundingClientRect().top >= viewportTop - 1) ?? rows.at(-1)) : rows[index + step];
  (row?.querySelector(".open") ?? row)?.focus({ preventScroll: true });
  row?.scrollIntoView({ block: row.offsetHeight > innerHeight / 2 ? "start" : "nearest" });
}

function focusSearch() {
  const input = document.querySelector("input[type=search]");
  input?.focus();
  input?.select();
}

function clickElement(selector) {
  document.querySelector(selector)?.click();
}

const shortcuts = new Map([
  ["/", focusSearch],
  ["j", () => moveFocus(1)],
  ["k", () => moveFocus(-1)],
  ["[", () => clickElement("a[rel=prev]")],
  ["]", () => clickElement("a[rel=next]")],
  ["u", () => [...document.querySelectorAll("#breadcrumbs a")].at(-2)?.click()],
  ["p", togglePause],
]);

function findKeyAction({ key, target, altKey }) {
  if (target.matches("input, select")) {
    if (key === "Escape") return () => target.blur();
    return key === "ArrowDown" && target.type === "search" ? () => moveFocus(1) : null;
  }
  if (target.closest("tbody") && (key === "ArrowDown" || key === "ArrowUp")) return () => moveFocus(key === "ArrowDown" ? 1 : -1);
  // Some keyboards need AltGr, which is Ctrl and Alt, for brackets.
  return !altKey || key === "[" || key === "]" ? shortcuts.get(key) : null;
}

document.addEventListener("keydown", (event) => {
  if (event.metaKey || event.isComposing || (event.ctrlKey && !event.altKey)) return;
  const action = findKeyAction(event);
  if (!action) return;
  event.preventDefault();
  action();
});

document.addEventListener("click", ({ target }) => {
  if (!target.closest("a") && getSelection().isCollapsed) target.closest("tbody tr")?.querySelector(".open").click();
});

document.getElementById("keys").hidden = false;

