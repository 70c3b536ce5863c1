"""Run the simulation: `python -m tests.simulation --seeds 5000`."""

import argparse
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from rota.projections import observations
from rota.projections.fold import EVENT_TYPES
from tests.simulation.planted import PLANTED, first_catch
from tests.simulation.runs import play, rule_of, shrink
from tests.simulation.script import usual_script

_RARE = ("preempted for a share", "RoomHeld", "backfill", "backfill preempted")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
    parser.add_argument("--seeds", type=int, default=100, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the seed to begin with")
    parser.add_argument("--jobs", type=int, default=1, help="how many processes to use")
    parser.add_argument("--verify-every", type=int, default=1, metavar="N", help="0 for never")
    parser.add_argument(
        "--show", type=int, metavar="SEED", help="print its log, shrunk if it fails"
    )
    parser.add_argument("--planted", action="store_true", help="plant faults, and catch each")
    options = parser.parse_args()
    if options.show is not None:
        return _show(options.show, verify=bool(options.verify_every))
    seeds = range(options.first, options.first + options.seeds)
    return _catch_planted(seeds) if options.planted else _run(seeds, options)


def _run(seeds, options):
    seen, failures, cpu_seconds = Counter(), Counter(), 0.0
    with ProcessPoolExecutor(options.jobs) as pool:
        results = pool.map(partial(_one, verify_every=options.verify_every), seeds, chunksize=5)
        for seed, (rule, message, counts, seconds) in zip(seeds, results, strict=True):
            seen += counts
            cpu_seconds += seconds
            if rule is not None:
                failures[rule] += 1
                print(f"seed {seed}: {message}", flush=True)
    unseen = sorted({kind.__name__ for kind in EVENT_TYPES} - {*seen, *observations.__all__})
    print(f"{len(seeds) - failures.total()} of {len(seeds)} seeds pass", *failures.most_common())
    print(f"{seen.total():,} events in {cpu_seconds:.0f} s of CPU; types never seen: {unseen}")
    print(*(f"{kind}: {seen[kind]:,}" for kind in _RARE), sep="; ")
    return int(bool(failures))


def _one(seed, verify_every):
    began = time.process_time()
    world = play(usual_script(seed), verify=bool(verify_every) and seed % verify_every == 0)
    rule = world.failure and rule_of(world.failure)
    return rule, repr(world.failure), world.ledger.counts, time.process_time() - began


def _show(seed, *, verify):
    script = usual_script(seed)
    if play(script, verify=verify).failure is not None:
        script = shrink(script, verify=verify)
    world = play(script, verify=verify)
    print("faults:", *sorted(script.faults), sep="\n  ")
    print("steps:", *(f"{step.pause} s, {step.verb}" for step in script.steps), sep="\n  ")
    for entry in world.entries:
        seconds = (entry.time_us - world.entries[0].time_us) / 1e6
        print(f"{entry.position} {seconds:.1f} {entry.actor} {entry.payload.decode()}")
    if world.failure is not None:
        traceback.print_exception(world.failure, file=sys.stdout)
    return int(world.failure is not None)


def _catch_planted(seeds):
    missed = 0
    for name in PLANTED:
        catch = first_catch(name, seeds)
        print(f"{name}:", "MISSED" if catch is None else "seed {}: {}".format(*catch), flush=True)
        missed += catch is None
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
