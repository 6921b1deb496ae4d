
// Patching keeps every node that it can, and with it focus, selection and typed text.

// patchPage makes the document equal to next, and returns the elements whose data-revision changed.
function patchPage(next) {
  const changed = [];
  document.title = next.title;
  etag = next.body.dataset.etag;
  document.body.dataset.canonicalUrl = next.body.dataset.canonicalUrl;
  for (const selector of ["#breadcrumbs", "main"]) patchNode(document.querySelector(selector), next.querySelector(selector), changed);
  return changed;
}

function getNodeKey(node) {
  return `${node.nodeName} ${node.dataset?.key ?? ""}`;
}

function patchNode(node, next, changed) {
  if (node.isEqualNode(next)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    node.nodeValue = next.nodeValue;
    return;
  }
  // Changing the options would close a list that is open.
  if (node === document.activeElement && node.matches("select")) return;
  if (node.dataset.revision !== next.dataset.revision) changed.push(node);
  if (node.matches("details")) next.open = node.open;
  for (const name of node.getAttributeNames()) if (!next.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of next.attributes) if (node.getAttribute(name) !== value) node.setAttribute(name, value);

  const unmatched = Map.groupBy(node.childNodes, getNodeKey);
  const pairs = [...next.childNodes].map((nextChild) => [unmatched.get(getNodeKey(nextChild))?.shift(), nextChild]);
  for (const removed of [...unmatched.values()].flat()) removed.remove();
  const focused = document.activeElement;
  let cursor = node.firstChild;
  for (const [child, nextChild] of pairs) {
    if (child) patchNode(child, nextChild, changed);
    else if (nextChild.dataset?.revision) changed.push(nextChild);
    if (child && child === cursor) cursor = cursor.nextSibling;
    else node.insertBefore(child ?? nextChild, cursor);
  }
  // Moving a row takes the focus from it.
  if (focused !== document.activeElement && focused.isConnected) focused.focus({ preventScroll: true });
}

function flashElements(elements) {
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  const backgroundColor = getComputedStyle(document.body).getPropertyValue("--flash");
  for (const element of elements) element.animate({ backgroundColor, offset: 0 }, { duration: 1800, easing: "ease-in" });
}
