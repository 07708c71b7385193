"""Quote and run generated sweeps on a busy cluster: `python -m benchmarks.deadlines 500`."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import median, quantiles

from tests.world.sweeps import Outcome, run_sweep


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--bias", type=float, default=0.10, help="of the stated run time")
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        seeds = range(options.first, options.first + options.count)
        outcomes = list(pool.map(partial(run_sweep, bias=options.bias), seeds, chunksize=5))

    quoted = [each for each in outcomes if each.quoted_on_time]
    kept = sum(each.on_time for each in quoted)
    passed_up = sum(each.on_time for each in outcomes) - kept
    errors = [error(each) for each in quoted if each.quote]
    overall = median(abs(error(each)) for each in quoted)
    print(f"{len(outcomes)} sweeps, of which {len(quoted)} were quoted as on time.")
    print(f"On time as quoted: {kept / len(quoted):.1%}")
    print(f"Deadlines that could be met and got such a quote: {kept / (kept + passed_up):.1%}")
    print(f"Cost error of all those quotes: median {overall:.1%}")
    print(
        f"Cost error of the {len(errors)} quotes above $0: median {median(map(abs, errors)):.1%}, "
        f"nine in ten within {quantiles(map(abs, errors), n=10)[-1]:.1%}, "
        f"median with its sign {median(errors):+.1%}"
    )


def error(outcome: Outcome) -> float:
    return (outcome.cost - outcome.quote) / max(outcome.quote, 1)


if __name__ == "__main__":
    main()
