// A backtest's figures are compressed, since those of a hundred series would else weigh several times as much.
"use strict";

const unpacking = new WeakMap();

function unpackPlots(element) {
  const fill = (plots) => {
    element.innerHTML = plots;
    delete element.dataset.packed;
    drawPlots();
  };
  if (!unpacking.has(element)) unpacking.set(element, unpacked(element.dataset.packed).then(fill));
  return unpacking.get(element);
}

// Those in view come first. The others follow unasked, since printing cannot wait for them.
addEventListener("DOMContentLoaded", async () => {
  const all = document.querySelectorAll("[data-packed]");
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) if (isIntersecting) unpackPlots(target);
  });
  for (const element of all) observer.observe(element);
  for (const element of all) await unpackPlots(element);
});
