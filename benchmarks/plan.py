"""Time `gridburst plan` on a long queue: `python -m benchmarks.plan QUEUE_MAKER SITE.toml`.

QUEUE_MAKER is a script that prints a `qstat -xml` listing of N waiting jobs. Each figure is the
CPU time of a whole process, the least of several runs, against `ElementTree.parse` of the file.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

JOBS = 100_000
ARRAY_TASKS = 75_000
RUNS = 5
PARSE = "import sys, xml.etree.ElementTree as tree; tree.parse(sys.argv[1]); print('{}')"


class Cost(NamedTuple):
    cpu_seconds: float
    mebibytes: float
    nodes: int


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("maker", type=Path)
    parser.add_argument("site", type=Path)
    options = parser.parse_args()

    def plan(listing: Path) -> list[object]:
        return ["-m", "gridburst", "plan", "--json", "--config", options.site, "--qstat", listing]

    with TemporaryDirectory() as folder:
        long, short, one, array = (Path(folder, name) for name in ("long", "short", "one", "array"))
        for path, jobs in ((long, JOBS), (short, JOBS // 10), (one, 1)):
            with path.open("w") as file:
                subprocess.run([sys.executable, options.maker, str(jobs)], stdout=file, check=True)
        tasks = f"</slots><tasks>1-{ARRAY_TASKS}:1</tasks>"
        array.write_text(one.read_text().replace("</slots>", tasks))
        endless = Path(folder, "endless")
        endless.write_text(array.read_text().replace(str(ARRAY_TASKS), str(100 * ARRAY_TASKS)))
        commands = {
            f"ElementTree.parse, {JOBS:,} jobs": ["-c", PARSE, long],
            f"plan, {JOBS:,} jobs": plan(long),
            f"plan, {JOBS // 10:,} jobs": plan(short),
            f"plan, an array of {ARRAY_TASKS:,} tasks": plan(array),
            f"plan, an array of {100 * ARRAY_TASKS:,} tasks": plan(endless),
            "plan, 1 job": plan(one),
        }
        # In turns, so that a busy spell on the machine slows every row alike.
        rounds = [[run(command) for command in commands.values()] for _ in range(RUNS)]
    costs = [min(column) for column in zip(*rounds, strict=True)]
    print("| Run | CPU time against the parse | Peak memory | Nodes |\n|---|---:|---:|---:|")
    for name, cost in zip(commands, costs, strict=True):
        ratio = cost.cpu_seconds / costs[0].cpu_seconds
        print(f"| {name} | {ratio:.2f} | {cost.mebibytes:.0f} MiB | {cost.nodes:,} |")
    print(f"\nThe parse took {costs[0].cpu_seconds:.1f} s.")


def run(arguments: list[object]) -> Cost:
    with TemporaryFile() as output:
        process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The command failed.")
        output.seek(0)
        nodes = sum(each["count"] for each in json.load(output).get("launch", ()))
    return Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, nodes)


if __name__ == "__main__":
    main()
