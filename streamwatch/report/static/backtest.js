// A backtest's figures are compressed, since a hundred series would else weigh some 50 MB.
"use strict";

addEventListener("DOMContentLoaded", async () => {
  for (const series of document.querySelectorAll("[data-packed]")) {
    series.innerHTML = await unpacked(series.dataset.packed);
    delete series.dataset.packed;
    drawPlots();
  }
});
