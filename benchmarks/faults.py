"""How often the check names a fault that was put into sound logs: python -m benchmarks.faults [PART...]"""

import argparse
import itertools
import logging
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import torquefit as tf
from tests import faults
from tests.shared import ARMS, CASES


def clean(cases):
    """Every warning and error on the files as they are: all together, by role, and each alone."""
    print("| case | sets of logs | warnings and errors | CPU seconds on the training logs |")
    print("| --- " * 4 + "|")
    for case in cases:
        robot = faults.real_robot(case)
        train, test = (tf.read(ARMS / "cases" / case / part) for part in ("train", "test"))
        groups = [train, test, train + test]
        groups += [[log] for part in (train, test) if len(part) > 1 for log in part]
        found = [f"\n{finding}" for logs in groups for finding in faults.alarms(tf.check(logs, robot))]
        start = time.process_time()
        tf.check(train, robot)
        print(
            f"| {case} | {len(groups)} | {len(found)} | {time.process_time() - start:.1f} |",
            *found,
            flush=True,
        )


def injected(subjects, injections_for):
    """Prints what was not named as it goes, and then the table."""
    tally = defaultdict(Counter)
    for name, subject in subjects:
        before = subject.check()
        for injection in injections_for(subject.arm):
            findings = injection.into(subject).check()
            outcome = faults.outcome(injection, findings, before)
            tally[injection.kind][outcome] += 1
            if outcome != "named":
                said = [finding["message"] for finding in faults.alarms(findings) if finding not in before]
                print(f"{name}, {injection.kind}", *injection.joints, f"→ {outcome}", *said, flush=True)
    tally["all"] = total = sum(tally.values(), Counter())
    print(f"\n| fault | tried | {' | '.join(faults.OUTCOMES)} |\n{'| --- ' * 6}|")
    for kind, counts in tally.items():
        print(f"| {kind} | {counts.total()} | {' | '.join(str(counts[o]) for o in faults.OUTCOMES)} |")
    print(", ".join(f"{total[outcome] / total.total():.1%} {outcome}" for outcome in faults.OUTCOMES))


def real(cases, part):
    return ((case, faults.real(case, part)) for case in cases)


def simulated(seeds):
    """Arms of three to seven joints with any axes, some sliding, each with one oddity that is no fault."""
    for seed, oddity in zip(seeds, itertools.cycle(faults.ODDITIES)):
        kinds = ("revolute", "revolute", "prismatic")[: 2 + seed % 2]
        with tempfile.TemporaryDirectory() as folder:
            yield f"arm {seed} ({oddity})", faults.simulated(Path(folder), seed, oddity, 3 + seed % 5, kinds)


def false_alarms(subjects):
    """A warning that a joint stands still is no false alarm."""
    found = {
        name: [f["message"] for f in faults.alarms(subject.check()) if "does not move" not in f["message"]]
        for name, subject in subjects
    }
    wrong = [f"\n{name}: {' '.join(messages)}" for name, messages in found.items() if messages]
    print(f"{len(wrong)} of {len(found)} sound logs get a warning or an error.", *wrong)


PARTS = {
    "clean": clean,
    "train": lambda cases: injected(real(cases, "train"), faults.common_faults),
    "test": lambda cases: injected(real(cases, "test"), faults.common_faults),
    "simulated": lambda _: injected(simulated(range(200, 209)), faults.common_faults),
    "simulated-clean": lambda _: false_alarms(simulated(range(300, 390))),
    "rarer": lambda cases: injected(real(cases, "train"), faults.rarer_faults),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; all by default")
parser.add_argument("--case", action="append", choices=CASES, help="only this one; may be repeated")
options = parser.parse_args()
if unknown := set(options.parts) - set(PARTS):
    parser.error(f"unknown part: {', '.join(unknown)}")
logging.disable(logging.WARNING)
for part in options.parts or PARTS:
    print(f"\n## {part}\n")
    PARTS[part](options.case or CASES)
