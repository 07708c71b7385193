"""Run the fault simulation over many seeds: `python -m benchmarks.faults 5000`.

It exits non-zero if the checker finds anything. `--first SEED` with a count of 1 repeats one run.
"""

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.world.chaos import run_seed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    seeds = range(options.first, options.first + options.count)
    struck: Counter[str] = Counter()
    failures = 0
    with ProcessPoolExecutor(options.workers) as pool:
        runs = zip(seeds, pool.map(run_seed, seeds, chunksize=5), strict=True)
        for done, (seed, (findings, faults)) in enumerate(runs, 1):
            struck += faults
            failures += bool(findings)
            for finding in findings:
                print(f"seed {seed}: {finding}", flush=True)
            if done % 250 == 0:
                print(f"{done:,} of {len(seeds):,} seeds done", file=sys.stderr, flush=True)
    for fault, count in struck.most_common():
        print(f"{count:>8,}  {fault}")
    print(f"{len(seeds):,} seeds, {struck.total():,} faults, {failures} seeds with a finding")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
