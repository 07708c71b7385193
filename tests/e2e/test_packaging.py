"""The demo, and Gridburst installed outside the checkout: whole, or without its optional parts."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from gridburst.optional import CAPABILITIES
from tests.e2e.test_sandbox import BURST, GRIDBURST, run

pytestmark = pytest.mark.slow

EXAMPLES = Path("examples").resolve()
WHERE = "import gridburst, gridburst_agents; print(gridburst.__file__, gridburst_agents.__file__)"


def install_wheel(folder):
    """Build the wheel and install it in a new environment. Return its bin and site-packages."""
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", folder)
    run(sys.executable, "-m", "venv", folder / "env")
    programs = folder / "env/bin"
    run(programs / "pip", "install", "--no-deps", "--no-index", *folder.glob("*.whl"))
    # The dependencies are borrowed. A path in a .pth file does not bring in the editable checkout.
    (packages,) = folder.glob("env/lib/*/site-packages")
    (packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    files = run(programs / "python", "-c", WHERE, cwd=folder).split()
    assert all(Path(file).is_relative_to(packages) for file in files)
    return programs, packages


def demo(gridburst, folder):
    sandbox = (gridburst, "sandbox", "run", "--config", EXAMPLES / "demo.toml", "--")
    return run(*sandbox, sys.executable, EXAMPLES / "demo.py", cwd=folder, input="")


@pytest.mark.lasts(150)
def test_the_demo_runs(tmp_path):
    assert "20 jobs ran in the cloud, and no node is left" in demo(GRIDBURST, tmp_path)


@pytest.mark.lasts(170)
def test_the_demo_runs_without_plans_the_market_and_the_workloads(tmp_path):
    programs, packages = install_wheel(tmp_path)
    service = packages / "gridburst"
    for name in CAPABILITIES:
        shutil.rmtree(service / name)
        for home in ("api", "web", "cli"):
            shutil.rmtree(service / home / name, ignore_errors=True)
            (service / home / f"{name}.py").unlink(missing_ok=True)
    for page in ("plan", "plans", "market", "survey", "training"):
        (service / f"web/templates/{page}.html").unlink()
    for template in service.glob("web/templates/*workload*"):
        template.unlink()

    assert "market" not in run(programs / "gridburst", "--help", cwd=tmp_path)
    assert "20 jobs ran in the cloud, and no node" in demo(programs / "gridburst", tmp_path)


@pytest.mark.lasts(60)
def test_the_wheel_works_outside_the_checkout(tmp_path):
    programs, _ = install_wheel(tmp_path)
    page = f"{sys.executable} -c \"import httpx; print(httpx.get('$GRIDBURST_URL').text)\""
    command = (programs / "gridburst", "sandbox", "run", "--", "sh", "-ec", BURST + page)
    output = run(*command, cwd=tmp_path)
    assert "\nip-" in output
    assert "Log in" in output
