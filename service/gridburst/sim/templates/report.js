const charts = JSON.parse(document.getElementById("charts").textContent);
const options = { displayModeBar: false, responsive: true };
const WAIT_TICKS = [[0, "0"], [10, "10s"], [60, "1m"], [300, "5m"], [900, "15m"], [3600, "1h"],
  [14400, "4h"], [86400, "1d"], [604800, "7d"], [2592000, "30d"], [31536000, "365d"]];

// Plotly cannot read CSS variables, so the browser resolves each for the current colour scheme.
function colour(name) {
  const probe = document.body.appendChild(document.createElement("span"));
  probe.style.color = `var(--${name})`;
  const resolved = getComputedStyle(probe).color;
  probe.remove();
  return resolved;
}

function layout(xaxis, yaxis, more) {
  const axis = { gridcolor: colour("line"), zerolinecolor: colour("line") };
  return {
    font: { family: "system-ui, sans-serif", size: 12, color: colour("quiet") },
    paper_bgcolor: "rgba(0,0,0,0)",
    plot_bgcolor: "rgba(0,0,0,0)",
    margin: { l: 56, r: 8, t: 8, b: xaxis.title ? 44 : 36 },
    showlegend: false,
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, rangemode: "tozero", fixedrange: true, ticklabelstandoff: 4, ...yaxis },
    ...more,
  };
}

function drawOverTime(id) {
  const { x, y } = charts[id];
  const isSpend = id === "spend";
  const cap = isSpend ? charts.cap : null;
  const top = Math.max(...y, cap ?? 0) || 1;
  const series = {
    x, y, mode: "lines", fill: "tozeroy", fillcolor: colour("accent-soft"),
    line: { color: colour("accent"), width: 1, shape: isSpend ? "linear" : "hv" },
    hovertemplate: isSpend ? "$%{y:,.2f}<extra></extra>" : "%{y:,}<extra></extra>",
  };
  const capLine = {
    type: "line", xref: "paper", x0: 0, x1: 1, y0: cap, y1: cap,
    line: { color: colour("ink"), width: 1, dash: "dash" },
    label: { text: "cap", textposition: "middle", yanchor: "bottom" },
  };
  const yaxis = isSpend ? { tickprefix: "$" } : { dtick: top < 5 ? 1 : undefined };
  return Plotly.newPlot(id, [series], layout(
    { showgrid: false, title: isSpend ? { text: charts.time_title } : undefined },
    { ...yaxis, range: [0, top * 1.15] },
    { hovermode: "x", shapes: cap === null ? [] : [capLine] },
  ), options);
}

// Zooming one chart zooms all three, since they are read against each other.
function linkZoom(plots) {
  for (const plot of plots) {
    plot.on("plotly_relayout", () => {
      const range = [...plot.layout.xaxis.range];
      for (const other of plots) {
        if (String(other.layout.xaxis.range) !== String(range)) {
          Plotly.relayout(other, { "xaxis.range": range });
        }
      }
    });
  }
}

// Waits run from nothing to weeks, so their scale is logarithmic but has a zero.
const waitPlace = (seconds) => Math.log10(1 + seconds / 10);

// Each label takes the first place near its point that no point or earlier label covers.
function labels(plot, points, xRange, yRange) {
  const [width, height] = [plot.clientWidth - 64, plot.clientHeight - 52];
  const centres = points.map((point) => [
    (waitPlace(point.wait) - xRange[0]) / (xRange[1] - xRange[0]) * width,
    (1 - (point.cost - yRange[0]) / (yRange[1] - yRange[0])) * height,
  ]);
  const taken = centres.map(([x, y]) => [x, y, 5, 5]);
  const isFree = ([x, y, w, h]) => x >= w && x + w <= width && y >= h && y + h <= height &&
    taken.every(([x2, y2, w2, h2]) => Math.abs(x - x2) >= w + w2 || Math.abs(y - y2) >= h + h2);
  return points.map((point, n) => {
    const [x, y] = centres[n];
    const half = 3.5 * point.label.length;
    const places = [0, -16, 16, -32, 32, -48, 48, 64, 80].flatMap((down) =>
      [half + 10, -half - 10, 0].map((right) => [x + right, y + down, half, 7]));
    const place = places.find(isFree) ?? places[0];
    taken.push(place);
    return {
      x: waitPlace(point.wait), y: point.cost, text: point.label, ax: place[0] - x, ay: place[1] - y,
      arrowhead: 0, arrowwidth: 1, arrowcolor: colour("accent-soft"), standoff: 5, borderpad: 0,
      font: { color: colour(point.ours ? "ink" : "quiet") },
    };
  });
}

// Caps or waits that are too high to matter all land on one point, which gets one label.
function withoutRepeats(points) {
  const kept = [];
  for (const point of points) {
    const last = kept.at(-1);
    if (point.varies !== "policy" && last?.cost === point.cost && last.wait === point.wait) {
      last.label = `${last.label.split(" to ")[0]} to ${point.label.replace(`${point.varies} `, "")}`;
      last.ours ||= point.ours;
    } else {
      kept.push({ ...point });
    }
  }
  return kept;
}

function drawTrade(plot) {
  const points = withoutRepeats(charts.alternatives.filter((point) => point.varies === plot.dataset.varies));
  const x = points.map((point) => waitPlace(point.wait));
  const y = points.map((point) => point.cost);
  const top = Math.max(...y, 0) || 1;
  const [xRange, yRange] = [[-0.1, Math.max(...x, 1) + 0.5], [-0.06 * top, 1.15 * top]];
  const series = {
    x, y, mode: plot.dataset.varies === "policy" ? "markers" : "lines+markers",
    line: { color: colour("accent-soft"), width: 2 },
    marker: {
      size: 9,
      color: points.map((point) => colour(point.ours ? "ink" : "accent")),
      symbol: points.map((point) => point.stranded ? "circle-open" : "circle"),
    },
    text: points.map((point) => `${point.label}<br>mean wait ${point.wait_text}`),
    hovertemplate: "%{text}<br>$%{y:,.2f}<extra></extra>",
  };
  const xaxis = {
    title: { text: "mean wait" }, range: xRange, fixedrange: true, tickangle: 0,
    tickvals: WAIT_TICKS.map(([seconds]) => waitPlace(seconds)),
    ticktext: WAIT_TICKS.map(([, text]) => text),
  };
  const annotations = labels(plot, points, xRange, yRange);
  Plotly.newPlot(plot, [series], layout(xaxis, { tickprefix: "$", range: yRange }, { annotations }), options);
}

function draw() {
  Promise.all(["waiting", "nodes", "spend"].map(drawOverTime)).then(linkZoom);
  document.querySelectorAll(".trade").forEach(drawTrade);
}

draw();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
