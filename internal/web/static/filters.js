// Filters are query parameters, and apply without a navigation.

let typingTimer;

function applyFilters(form) {
  clearTimeout(typingTimer);
  const url = new URL(location.href);
  url.search = new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
  if (url.href === location.href) return;
  history.replaceState(null, "", url);
  etag = "";
  refresh(async (signal) => patchPage(await fetchPage(url, signal)));
}

// addPendingFilters adds to a link the form's values that the page was not rendered with.
function addPendingFilters(link, form) {
  const rendered = new URL(document.body.dataset.canonicalUrl, location.href).searchParams;
  const url = new URL(link.href);
  for (const [name, value] of new FormData(form)) {
    const renderedValue = rendered.get(name) ?? "";
    const isSetByLink = (url.searchParams.get(name) ?? "") !== renderedValue;
    if (value === renderedValue || isSetByLink) continue;
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  link.href = url;
}

document.addEventListener("submit", (event) => {
  if (!event.target.matches(".filters")) return;
  event.preventDefault();
  applyFilters(event.target);
});
document.addEventListener("change", ({ target }) => {
  if (target.matches(".filters :not([type=search])")) applyFilters(target.form);
});
document.addEventListener("input", ({ target }) => {
  if (!target.matches(".filters [type=search]")) return;
  clearTimeout(typingTimer);
  typingTimer = setTimeout(applyFilters, target.dataset.delay ?? 150, target.form);
});
document.addEventListener("click", ({ target }) => {
  const link = target.closest("main a[href]:not(.clear)");
  const form = document.querySelector(".filters");
  if (form && link?.pathname === location.pathname) addPendingFilters(link, form);
});

