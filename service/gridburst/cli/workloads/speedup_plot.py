"""Draw a forecast, as one page that needs no network."""

from collections.abc import Sequence

from plotly.subplots import make_subplots

from gridburst_agents.backprop.forecast import Forecast, advice, choose, limits
from gridburst_agents.backprop.steptime import Core, Step
from gridburst_agents.backprop.training import Layout

_COLOURS = dict(zip(Layout, ("#1f5fbf", "#c77700", "#17703c", "#9b3fb5"), strict=True))
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Predicted speed-up</title>
<body style="max-width: 60rem; margin: auto; padding: 1rem; font: 15px/1.5 system-ui, sans-serif">
<h1 style="font-size: 1.25rem">Predicted speed-up of {network}, in batches of {batch:,}</h1>
<p>{advice}</p>
{figure}
"""


def render_plot(step: Step, core: Core, forecasts: Sequence[Forecast]) -> str:
    figure = make_subplots(rows=2, shared_xaxes=True, vertical_spacing=0.06)

    def draw(name: str, points: Sequence[Forecast], **style: object) -> None:
        x = [each.ranks for each in points]
        for row, measure in enumerate(("speedup", "relative_cost"), 1):
            y = [getattr(each, measure) for each in points]
            legend = {"name": name, "legendgroup": name, "showlegend": row == 1}
            figure.add_scatter(x=x, y=y, row=row, col=1, **legend, **style)

    for layout, colour in _COLOURS.items():
        slowest_first = sorted(forecasts, key=lambda each: (each.ranks, each.speedup))
        fastest = {each.ranks: each for each in slowest_first if each.layout is layout}
        # A grid's shape depends on the count's factors, so a line through them would zigzag.
        mode = "markers" if layout is Layout.GRID else "lines+markers"
        draw(layout.value, list(fastest.values()), mode=mode, line={"color": colour})
    ring = {"symbol": "circle-open", "size": 18, "color": "black", "line": {"width": 2}}
    draw("best", [choose(forecasts)], mode="markers", marker=ring)

    ranks = sorted({each.ranks for each in forecasts})
    figure.add_scatter(
        x=ranks,
        y=[limits(step, core, count)[1] for count in ranks],
        name="data, were transfers free",
        mode="lines",
        line={"color": "grey", "dash": "dot"},
    )
    figure.update_xaxes(dtick=max(1, len(ranks) // 8))
    figure.update_xaxes(title="Ranks", row=2)
    figure.update_yaxes(title="Speed-up over one rank", rangemode="tozero", row=1)
    figure.update_yaxes(title="Cost, as a multiple of one rank's", type="log", dtick="D2", row=2)
    figure.update_yaxes(hoverformat=".2f", minorloglabels="complete")
    figure.update_layout(
        template="plotly_white",
        height=720,
        hovermode="x unified",
        legend={"orientation": "h", "y": 1.02, "yanchor": "bottom"},
        margin={"l": 0, "r": 0, "t": 0, "b": 0},
    )
    return _PAGE.format(
        network="-".join(map(str, step.widths)),
        batch=step.batch,
        advice=advice(forecasts),
        figure=figure.to_html(full_html=False, config={"displayModeBar": False}),
    )
