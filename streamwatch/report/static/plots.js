// Draws each `.plot` from its `data-figure`. Colours in a figure are CSS variables, so they follow the theme.
"use strict";

const drawnFigures = new WeakMap();
const darkScheme = matchMedia("(prefers-color-scheme: dark)");

function drawPlot(element) {
  const source = darkScheme.matches + element.dataset.figure;
  if (!window.Plotly || drawnFigures.get(element) === source) return;
  drawnFigures.set(element, source);
  const style = getComputedStyle(element);
  const figure = JSON.parse(element.dataset.figure, (key, value) =>
    key.endsWith("color") && String(value).startsWith("var(") ? style.getPropertyValue(value.slice(4, -1)) : value,
  );
  figure.layout.font.family = style.fontFamily;
  // On a touch screen, a drag has to scroll the page.
  if (matchMedia("(pointer: coarse)").matches) figure.layout.dragmode = false;
  Plotly.react(element, figure.data, figure.layout, {
    responsive: true,
    displaylogo: false,
    showTips: false,
    modeBarButtons: [["resetScale2d", "toImage"]],
  });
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

function drawPlots() {
  for (const element of document.querySelectorAll(".plot")) plotObserver.observe(element);
  for (const element of nearPlots) if (element.isConnected) drawPlot(element);
}

function discardPlots(root) {
  for (const element of root.querySelectorAll?.(".plot") ?? []) {
    plotObserver.unobserve(element);
    nearPlots.delete(element);
    window.Plotly?.purge(element);
  }
}

darkScheme.addEventListener("change", drawPlots);
addEventListener("beforeprint", () => document.querySelectorAll(".plot").forEach(drawPlot));
addEventListener("DOMContentLoaded", drawPlots);
