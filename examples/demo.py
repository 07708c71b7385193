"""Play Gridburst's main job in the sandbox: `make demo`.

It uses only `qsub` and the REST API, so it also shows how to script against Gridburst.
"""

import os
import select
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
from rich.console import Console

JOBS = 20
JOB = "#!/bin/sh\n#$ -N sweep -cwd -j y -l h_rt=50\nsleep 45\nhostname\n"
LONG_JOB = "#!/bin/sh\n#$ -N resident -o /dev/null -j y\nsleep 3600\n"
SECONDS_TO_ANSWER = 35
SECONDS_PER_STEP = 120

URL, TOKEN = os.environ["GRIDBURST_URL"], os.environ["GRIDBURST_TOKEN"]
api = httpx.Client(base_url=f"{URL}/api/v1", headers={"Authorization": f"Bearer {TOKEN}"})
console = Console(highlight=False, markup=False, soft_wrap=True)
attended = sys.stdin.isatty() and console.is_terminal
began = time.monotonic()


def main(folder: Path) -> None:
    console.print(f"Dashboard: {URL}\nToken:     {TOKEN}", style="bold")
    console.print("Grid Engine is real, EC2 is emulated, and 80 seconds stand for a billed hour.")

    step("The cluster's two local slots are taken by long jobs.")
    qsub(LONG_JOB, folder, times=2)
    watch(lambda: tasks()["running"] == 2)

    step(
        f"{JOBS} more jobs arrive by plain qsub. The cap of ${get('/budget')['cap']} buys 4 nodes."
    )
    qsub(JOB, folder, times=JOBS)
    watch(lambda: tasks()["running"] == 10 and bool(pending()))

    request = pending()[0]
    step(f"Gridburst asks for ${request['amount']} more, which buys {request['buys']}.")
    if not get_an_answer(request):
        step("Denied. The other jobs stay in the queue, and nothing is spent past the cap.")
    else:
        step("Approved. The new nodes boot, join Grid Engine and take the waiting jobs.")
        watch(lambda: len(hosts(folder)) == JOBS and tasks()["running"] == 2)
        step("The jobs are done. Each idle node is kept while it is paid for, and then retired.")
    watch(lambda: not get("/nodes")["items"])
    show_bill(folder)


def get_an_answer(request: dict[str, Any]) -> bool:
    if attended:
        console.print(
            "Answer in the dashboard, or here: Enter approves, n and Enter denies. "
            f"In {SECONDS_TO_ANSWER} s the demo approves for you; at a real site, silence is no."
        )
        deadline = time.monotonic() + SECONDS_TO_ANSWER
        watch(lambda: not pending() or time.monotonic() > deadline or typed())
        if typed() and sys.stdin.readline().strip().lower() not in ("", "y", "yes"):
            api.post(f"/approvals/{request['id']}/deny")
    else:
        console.print("There is no terminal, so the demo approves it through the API.")
    return api.post(f"/approvals/{request['id']}/approve").is_success


def show_bill(folder: Path) -> None:
    step("The bill.")
    ran = Counter(hosts(folder))
    for node in reversed(get("/nodes", all=True)["items"]):
        jobs = f"{ran[node['host']]} jobs"
        console.print(f"  {node['host']:<16}{jobs}  ${node['cost']}  {node['reason']}")
    budget = get("/budget")
    console.print(
        f"Spent ${budget['spent']} of a ${budget['cap']} cap plus ${budget['approved']} approved. "
        f"{ran.total()} jobs ran in the cloud, and no node is left.",
        style="bold",
    )


def watch(done: Callable[[], bool]) -> None:
    """Show progress until `done`: in place on a terminal, and else a line for each change."""
    deadline, shown = time.monotonic() + SECONDS_PER_STEP, ""
    with console.status("") as status:
        while not done():
            if time.monotonic() > deadline:
                sys.exit(f"The demo is stuck. The service says: {get('/status')}")
            line = progress()
            status.update(line)
            if line != shown and not console.is_terminal:
                console.print(f"       {line}")
            shown = line
            time.sleep(0.5)


def progress() -> str:
    queue, budget = tasks(), get("/budget")
    nodes = ", ".join(f"{count} {state}" for state, count in get("/status")["nodes"].items())
    return (
        f"jobs: {queue['queued']} waiting, {queue['running']} running | nodes: {nodes or 'none'}"
        f" | ${budget['spent']} spent"
    )


def step(text: str) -> None:
    minutes, seconds = divmod(round(time.monotonic() - began), 60)
    console.print(f"\n[{minutes}:{seconds:02}] {text}", style="cyan")


def qsub(script: str, folder: Path, times: int) -> None:
    for _ in range(times):
        subprocess.run(["qsub"], input=script.encode(), cwd=folder, check=True, capture_output=True)


def hosts(folder: Path) -> list[str]:
    """Where each finished job ran, by its own output."""
    return [host for file in folder.glob("sweep.o*") if (host := file.read_text().strip())]


def typed() -> bool:
    return bool(select.select([sys.stdin], [], [], 0)[0])


def tasks() -> Any:
    return get("/status")["tasks"]


def pending() -> Any:
    return get("/approvals", state="pending")["items"]


def get(path: str, **query: Any) -> Any:
    return api.get(path, params=query).raise_for_status().json()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        try:
            main(Path(work))
        except KeyboardInterrupt:
            sys.exit(130)
