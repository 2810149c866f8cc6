// Keeps the page up to date by fetching it again. The agent does all the rendering.
"use strict";

const PERIOD_MS = 2000;
const PATIENCE_MS = 5000;

// Changes only what differs, so that open cards, the focus and selected text stay as they are.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.data !== fresh.data) shown.data = fresh.data;
    return;
  }
  for (const { name, value } of fresh.attributes) {
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  }
  for (const name of shown.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) shown.removeAttribute(name);
  }
  let next = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    const alike = next && !next.id && next.nodeName === child.nodeName;
    const match = child.id ? document.getElementById(child.id) : alike && next;
    if (match) patch(match, child);
    if (match && match === next) next = next.nextSibling;
    else shown.insertBefore(match || child, next);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

async function fetchPage() {
  const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return page.getElementById("observed") && page;
}

async function refresh() {
  const page = await fetchPage().catch(() => null);
  const lost = document.getElementById("lost");
  lost.hidden = Boolean(page);
  if (page) {
    document.title = page.title;
    for (const id of ["node", "targets", "timeline", "observed"]) {
      patch(document.getElementById(id), page.getElementById(id));
    }
  } else {
    const observed = document.querySelector("#observed time").textContent;
    const text = `The agent cannot be reached. This is what it saw at ${observed}. Still trying.`;
    if (lost.textContent !== text) lost.textContent = text;
    document.title = "Agent unreachable · storvigil";
  }
  setTimeout(refresh, PERIOD_MS);
}

setTimeout(refresh, PERIOD_MS);
