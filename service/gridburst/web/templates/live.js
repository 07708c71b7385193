// Draws the plots, and every few seconds swaps in the parts of the page that have changed.
const REFRESH_MILLISECONDS = 5000;
const TIMEOUT_MILLISECONDS = 10000;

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

const all = (within, selector) => [...within.querySelectorAll(selector)];
const contentOf = (part) => part.innerHTML.replaceAll(/name="once" value="\w+"/g, "");

// Focus returns only to a control that does the same, so that Enter never approves a changed sum.
const purposeOf = (control) =>
  ["href", "formaction", "aria-label"].map((name) => control.getAttribute(name))
    + (control.form ? control.form.getAttribute("action") + control.textContent : "");

function replace(part, newer) {
  const focused = part.contains(document.activeElement) && purposeOf(document.activeElement);
  const wasAtEnd = innerHeight + scrollY >= document.documentElement.scrollHeight - 40;
  part.replaceChildren(...newer.childNodes);
  if (focused) {
    part.tabIndex = -1;
    const same = all(part, "a, button").find((control) => purposeOf(control) === focused);
    (same ?? part).focus({ preventScroll: true });
  }
  if (wasAtEnd) follow();
}

function follow() {
  if (document.querySelector("[data-follows]")) scrollTo(0, document.documentElement.scrollHeight);
}

function swapIn(fresh) {
  const selection = getSelection();
  for (const part of all(document, "[data-live]")) {
    const newer = fresh.getElementById(part.id);
    const differs = contentOf(newer) !== contentOf(part);
    const isSelected = !selection.isCollapsed && part.contains(selection.anchorNode);
    if (!part.toggleAttribute("data-paused", differs && isSelected) && differs) replace(part, newer);
  }
  // A log-in in another tab changes the token that forms must carry.
  const token = fresh.querySelector("[name=csrf]")?.value;
  for (const field of token ? all(document, "[name=csrf]") : []) field.value = token;
  // A chart that had nothing to show is added, still blank, to the element that waited for it.
  for (const chart of all(fresh, "[id] > .chart")) {
    if (document.getElementById(chart.id)) continue;
    const blank = chart.cloneNode();
    delete blank.dataset.figure;
    document.getElementById(chart.parentElement.id)?.append(blank);
  }
  for (const chart of all(document, ".chart")) {
    const figure = fresh.getElementById(chart.id)?.dataset.figure;
    if (figure && figure !== chart.dataset.figure) {
      chart.dataset.figure = figure;
      draw(chart);
    }
  }
}

// Returns the id of the banner that says why the page is out of date, if it is.
async function update() {
  let response, fresh;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MILLISECONDS);
    response = await fetch(location.href, { signal, headers: { "X-Refreshing": "1" } });
    fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    return "offline";
  }
  if (response.status >= 500 || response.status === 429) return "offline";
  if (!fresh.getElementById("menu")) return "logged-out";
  if (!all(document, "[data-live]").every((part) => fresh.getElementById(part.id))) return "gone";
  swapIn(fresh);
  return null;
}

let timer;
async function refresh() {
  clearTimeout(timer);
  if (document.hidden) return;
  const trouble = await update();
  for (const banner of all(document, "#trouble p")) banner.hidden = banner.id !== trouble;
  document.body.classList.toggle("stale", Boolean(trouble));
  clearTimeout(timer);
  timer = setTimeout(refresh, REFRESH_MILLISECONDS);
}

const drawAll = () => document.querySelectorAll(".chart").forEach(draw);
drawAll();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
follow();
document.addEventListener("visibilitychange", refresh);
timer = setTimeout(refresh, REFRESH_MILLISECONDS);
