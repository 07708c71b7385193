"""Render the findings as HTML that needs no network and no script."""

import math

from jinja2 import Environment, PackageLoader, StrictUndefined

from gridburst_agents.survey.findings import Findings

_templates = Environment(
    loader=PackageLoader("gridburst_agents.survey"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(number="{:,}".format, score="{:.3f}".format)


def render_report(findings: Findings) -> str:
    return _render("report.html", findings, cost=None)


def render_findings(findings: Findings, cost: str) -> str:
    """Render only the report's body, for the dashboard to embed."""
    return _render("findings.html", findings, cost)


def _render(template: str, findings: Findings, cost: str | None) -> str:
    scores = [point.macro_f1 for curve in findings.curves for point in curve.points]
    ticks = _ticks(min(scores), max(scores))
    return _templates.get_template(template).render(dict(findings), ticks=ticks, cost=cost)


def _ticks(low: float, high: float) -> list[float]:
    """Return two or more round axis ticks that span `low` to `high`."""
    step = next(step for step in (0.01, 0.02, 0.05, 0.1, 0.2) if high - low <= 5 * step)
    last = max(1, math.ceil(high / step))
    first = min(last - 1, math.floor(low / step))
    return [count * step for count in range(first, last + 1)]
