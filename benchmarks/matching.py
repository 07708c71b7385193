"""Compare our matching with a real scheduler in random cells: `python -m benchmarks.matching 24`.

It needs root, and exits non-zero if any answer differs.
"""

import argparse
import sys

from tests.e2e import cells
from tests.e2e.sandbox import open_to_all, running_sandbox

SHOW_CELL = """export SGE_SINGLE_LINE=1
qconf -sq all.q,short.q,long.q | grep -E '^(q|h_|pe_|complex|x?user|x?proj)' |
  grep -vE ' (NONE|INFINITY)$'
qconf -sc | grep -E '^(h_vmem|matlab|model) '; qconf -se global | grep ^complex
qconf -srqs; true"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cells", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print each cell with a difference")
    options = parser.parse_args()

    total = started = differing = 0
    with open_to_all() as folder, running_sandbox(folder, quiet=True, **cells.SETTINGS) as sandbox:
        cells.open_cell(sandbox)
        for seed in range(options.first, options.first + options.cells):
            pairs = sandbox.call(cells.compare, seed, folder)
            wrong = [pair for pair in pairs if pair.started == bool(pair.ours)]
            for pair in wrong:
                print(f"seed {seed}: {pair}", flush=True)
            if wrong and options.show:
                print(sandbox.sh(SHOW_CELL), flush=True)
            total, differing = total + len(pairs), differing + len(wrong)
            started += sum(pair.started for pair in pairs)
    print(f"{total - differing} of {total} pairs agree. {started} jobs started.")
    return bool(differing)


if __name__ == "__main__":
    sys.exit(main())
