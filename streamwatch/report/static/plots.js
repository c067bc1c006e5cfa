// Draws each `.plot` from its `data-figure`. Colours in a figure are CSS variables, so they follow the theme.
"use strict";

const drawnFigures = new WeakMap();
const darkScheme = matchMedia("screen and (prefers-color-scheme: dark)");
const touchScreen = matchMedia("(pointer: coarse)");

function drawPlot(element) {
  const { clientWidth: width, clientHeight: height } = element;
  const source = [darkScheme.matches, width, height, element.dataset.figure].join();
  if (!window.Plotly || !width || drawnFigures.get(element) === source) return;
  drawnFigures.set(element, source);
  const style = getComputedStyle(element);
  const { data, layout } = JSON.parse(element.dataset.figure, (key, value) =>
    key.endsWith("color") && String(value).startsWith("var(") ? style.getPropertyValue(value.slice(4, -1)) : value,
  );
  layout.font.family = style.fontFamily;
  // On a touch screen, a vertical drag has to scroll the page.
  if (touchScreen.matches) layout.dragmode = false;
  for (const [axis, range] of Object.entries(zooms.get(element) ?? {})) layout[axis].range = [...range];
  const isNew = !element.data;
  Plotly.react(element, data, { ...layout, width, height }, {
    displaylogo: false,
    showTips: false,
    doubleClick: false,
    modeBarButtons: [["toImage"]],
  });
  if (!zooms.has(element)) wholeRanges.set(element, shownRange(element));
  if (isNew) {
    element.on("plotly_relayout", (changes) => keepZoom(element, changes));
    // Plotly takes the two fingers of a pinch for a double click.
    if (!touchScreen.matches) element.on("plotly_doubleclick", () => resetZoom(element));
  }
}

// Only plots near the viewport are drawn, so a report of many series opens quickly.
const nearPlots = new Set();
const plotObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) nearPlots.add(target);
      else nearPlots.delete(target);
    }
    nearPlots.forEach(drawPlot);
  },
  { rootMargin: "3000px" },
);

const sizeObserver = new ResizeObserver(() => nearPlots.forEach(drawPlot));

function drawPlots() {
  for (const element of document.querySelectorAll(".plot")) {
    plotObserver.observe(element);
    sizeObserver.observe(element);
  }
  nearPlots.forEach(drawPlot);
}

function discardPlots(root) {
  for (const element of root.querySelectorAll?.(".plot") ?? []) {
    plotObserver.unobserve(element);
    sizeObserver.unobserve(element);
    nearPlots.delete(element);
    window.Plotly?.purge(element);
  }
}

const drawAllPlots = () => document.querySelectorAll(".plot").forEach(drawPlot);

darkScheme.addEventListener("change", drawPlots);
addEventListener("beforeprint", drawAllPlots);
matchMedia("print").addEventListener("change", drawAllPlots); // Paper has its own width, and light colours.
addEventListener("DOMContentLoaded", drawPlots);

// Zooming. Plotly takes the mouse's drags; buttons, keys and fingers move the x axis here.

const zooms = new WeakMap(); // The reader's range by axis, which outlasts new data
const wholeRanges = new WeakMap();

function keepZoom(element, changes) {
  for (const name of Object.keys(changes)) {
    const [axis, property] = name.split(".");
    if (property?.startsWith("range")) zooms.set(element, { ...zooms.get(element), [axis]: [...element.layout[axis].range] });
  }
}

function resetZoom(element) {
  if (!zooms.delete(element)) return;
  drawnFigures.delete(element);
  drawPlot(element);
}

// Ranges are numbers here, though Plotly holds those of a time axis as text.
const xAxis = (element) => element._fullLayout.xaxis;
const shownRange = (element) => xAxis(element).range.map((end) => xAxis(element).r2l(end));

// Scales the range, and moves what was at `from` to `to`. Both are shares of the axis' length.
function moveView(element, scale, from = 0.5, to = from) {
  if (!element.data) return;
  const [[start, end], [first, last]] = [shownRange(element), wholeRanges.get(element)];
  const length = (end - start) * scale;
  if (length > 0.999 * (last - first)) return resetZoom(element);
  const left = start + from * (end - start) - to * length;
  Plotly.relayout(element, { "xaxis.range": [left, left + length].map((one) => xAxis(element).l2r(one)) });
}

// By the key that does each, which is also the `data-zoom` of its button
const MOVES = {
  "+": (element) => moveView(element, 0.5),
  "-": (element) => moveView(element, 2),
  ArrowLeft: (element) => moveView(element, 1, 0, 0.25),
  ArrowRight: (element) => moveView(element, 1, 0.25, 0),
  0: resetZoom,
};

const plotAt = (target) => target.closest(".zoomable")?.querySelector(".plot");

document.addEventListener("click", ({ target }) => MOVES[target.dataset.zoom]?.(plotAt(target)));

document.addEventListener("keydown", (event) => {
  const [move, element] = [MOVES[event.key], plotAt(event.target)];
  if (!move || !element || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  move(element);
});

const fingers = new Map(); // Where each is along the axis

document.addEventListener("pointermove", ({ pointerType, pointerId, target, clientX }) => {
  const element = target.closest(".js-plotly-plot");
  if (pointerType !== "touch" || !touchScreen.matches || !element) return;
  const place = (clientX - element.getBoundingClientRect().left - xAxis(element)._offset) / xAxis(element)._length;
  const [before, other] = [fingers.get(pointerId), [...fingers].find(([id]) => id !== pointerId)?.[1]];
  fingers.set(pointerId, place);
  if (before === undefined) return;
  // Fingers one above the other would scale without limit.
  const spread = (one) => Math.max(Math.abs(one - other), 0.05);
  moveView(element, other === undefined ? 1 : spread(before) / spread(place), before, place);
});

for (const name of ["pointerup", "pointercancel"]) {
  document.addEventListener(name, ({ pointerId }) => fingers.delete(pointerId));
}
