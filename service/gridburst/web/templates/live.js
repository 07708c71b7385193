// Draws the plots, and every few seconds swaps in the parts of the page that have changed.
const REFRESH_MILLISECONDS = 5000;

// Plotly cannot read CSS variables, so the browser resolves each for the current colour scheme.
function colour(variable) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(${variable})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

function draw(chart) {
  const { data, layout } = JSON.parse(chart.dataset.figure, (key, value) =>
    key === "color" ? colour(value) : value);
  const line = colour("--line");
  const axis = { gridcolor: line, zerolinecolor: line, fixedrange: true, automargin: true };
  Plotly.react(chart, data, {
    font: { family: "system-ui, sans-serif", size: 12, color: colour("--quiet") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 8, r: 8, t: 8, b: 8 },
    showlegend: true,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" },
    hovermode: "x",
    ...layout,
    xaxis: { ...axis, showgrid: false, tickangle: 0, nticks: 5, ...layout.xaxis },
    yaxis: { ...axis, rangemode: "tozero", ...layout.yaxis },
  }, { displayModeBar: false, responsive: true });
}

// A part that someone is working in, by keyboard or by selecting its text, is left alone.
function isInUse(part) {
  const selection = getSelection();
  return part.contains(document.activeElement)
    || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

function swapIn(fresh) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const newer = fresh.getElementById(part.id);
    if (newer && newer.innerHTML !== part.innerHTML && !isInUse(part)) {
      const scrolled = [...part.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
      part.replaceChildren(...newer.childNodes);
      part.querySelectorAll(".scroll").forEach((table, n) => { table.scrollLeft = scrolled[n]; });
    }
  }
  for (const chart of document.querySelectorAll(".chart")) {
    const figure = fresh.getElementById(chart.id)?.dataset.figure;
    if (figure && figure !== chart.dataset.figure) {
      chart.dataset.figure = figure;
      draw(chart);
    }
  }
}

async function refresh() {
  if (!document.hidden) {
    const response = await fetch(location.href).catch(() => null);
    document.getElementById("offline").hidden = Boolean(response) && response.status < 500;
    if (response?.ok) {
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      if (!fresh.getElementById("menu")) location.reload(); // the log-in has run out
      swapIn(fresh);
    }
  }
  setTimeout(refresh, REFRESH_MILLISECONDS);
}

const drawAll = () => document.querySelectorAll(".chart").forEach(draw);
drawAll();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
setTimeout(refresh, REFRESH_MILLISECONDS);
