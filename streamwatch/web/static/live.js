// Keeps a page current by fetching it again and changing only what differs,
// so that scroll, focus, typed text, open sections and zoom all stay.
"use strict";

const REFRESH_MS = 3000;
const PATIENCE_MS = 30000;

const keyOf = (node) => node.nodeName + (node.dataset?.key ?? "");

function patch(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
    return;
  }
  if (node.matches(".plot")) {
    node.dataset.figure = fresh.dataset.figure;
    node.ariaLabel = fresh.ariaLabel;
    return;
  }
  if (node.matches("input, dialog[open]")) return; // They belong to the reader.
  for (const { name } of [...node.attributes]) {
    if (name !== "open" && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (name !== "open" && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  if (!node.dataset.source) patchChildren(node, fresh);
}

function patchChildren(parent, fresh) {
  const kept = new Map();
  for (const child of content(parent)) kept.set(keyOf(child), [...(kept.get(keyOf(child)) ?? []), child]);
  const children = content(fresh).map((child) => {
    const match = kept.get(keyOf(child))?.shift();
    if (match) patch(match, child);
    return match ?? child;
  });
  for (const unused of [...kept.values()].flat()) {
    discardPlots(unused);
    unused.remove();
  }
  // Moving a node resets its scroll and focus, so only those out of order are moved.
  let next = parent.firstChild;
  for (const child of children) {
    while (next && isSpace(next)) next = next.nextSibling;
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

const isSpace = (node) => node.nodeType === Node.TEXT_NODE && !node.nodeValue.trim();
const content = (parent) => [...parent.childNodes].filter((node) => !isSpace(node));

async function load(url) {
  try {
    const response = await fetch(url, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(PATIENCE_MS) });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    return page.querySelector("main") && page; // A proxy's error page has none.
  } catch {
    return null;
  }
}

let latest = 0;

async function refresh() {
  const turn = ++latest;
  const page = await load(location.href);
  if (turn !== latest) return;
  document.getElementById("offline").hidden = page !== null;
  document.body.classList.toggle("offline", page === null);
  if (!page) return;
  // An upgraded daemon, or a series that has appeared, needs other scripts.
  if (scriptsOf(page) !== scriptsOf(document)) return location.reload();
  document.title = page.title;
  for (const part of ["header", "main"]) patch(document.querySelector(part), page.querySelector(part));
  refreshParts();
}

const scriptsOf = (page) => [...page.querySelectorAll("script[defer], script[async]")].map((one) => one.getAttribute("src")).join();

// Costly parts load by themselves, and only when their version has changed.
const loadedVersions = new WeakMap();
const loading = new WeakSet();

function refreshParts() {
  document.querySelectorAll("[data-source]").forEach(async (part) => {
    const { source, version } = part.dataset;
    if (loading.has(part) || loadedVersions.get(part) === version) return;
    loading.add(part);
    const page = await load(source);
    loading.delete(part);
    if (!page) return;
    const problem = page.getElementById("problem");
    if (problem) {
      problem.className = "notice warn";
      page.querySelector("main").replaceChildren(problem);
    } else loadedVersions.set(part, version);
    patchChildren(part, page.querySelector("main"));
    drawPlots();
  });
}

async function keepFresh() {
  if (!document.hidden && !document.querySelector(".dragcover")) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

async function send(method, url, headers) {
  try {
    const response = await fetch(url, { method, headers });
    return response.ok ? null : (await response.json()).detail;
  } catch {
    return "The request could not be sent.";
  }
}

document.addEventListener("input", ({ target }) => {
  if (target.name !== "q") return;
  const url = new URL(location);
  url.searchParams.delete("page");
  if (target.value) url.searchParams.set("q", target.value);
  else url.searchParams.delete("q");
  history.replaceState(null, "", url);
  refresh();
});

document.addEventListener("click", async (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    history.replaceState(null, "", link.href);
    link.closest("section").querySelectorAll(".plot").forEach(resetZoom);
    refresh();
  }
  const button = event.target.closest("button");
  if (!button) return;
  const { dialog, method, url, question } = button.dataset;
  if (dialog) document.getElementById(dialog).showModal();
  if (button.name === "cancel") button.closest("dialog").close();
  if (url && (!question || confirm(question))) {
    const failure = await send(method, url);
    if (failure) alert(failure);
    refresh();
  }
});

// A dialog's named fields go in the query, and the token in a header.
document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target;
  if (!form.closest("dialog")) return;
  const url = new URL(form.action);
  for (const [name, value] of new FormData(form)) url.searchParams.set(name, value);
  const token = form.querySelector("#token")?.value;
  const headers = token && { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` };
  const failure = await send("POST", url, headers);
  if (failure) form.querySelector("output").textContent = failure;
  else location.reload();
});

document.addEventListener("visibilitychange", () => document.hidden || refresh());
document.getElementById("plotly")?.addEventListener("load", drawPlots);
refreshParts();
setTimeout(keepFresh, REFRESH_MS);
