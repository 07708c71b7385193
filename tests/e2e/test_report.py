"""The simulator's report, in Chromium."""

import json

from playwright.sync_api import expect

from tests.sim.test_command import simulate, swf


def test_the_report_draws_its_plots_offline(tmp_path, page):
    trace = swf(tmp_path, *[(minute * 60, 3000, 4) for minute in range(30)])
    printed = json.loads(simulate(trace, tmp_path / "out", "--local-hosts", 1, "--json"))
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("request", lambda request: request.url.startswith("file:") or trouble.append(request))
    page.goto((tmp_path / "out/report.html").as_uri())
    expect(page.locator(".js-plotly-plot .trace").first).to_be_attached()
    expect(page.get_by_text(f"${float(printed['cost']):.2f}").first).to_be_visible()
    assert page.locator(".js-plotly-plot").count() >= 2
    assert trouble == []
