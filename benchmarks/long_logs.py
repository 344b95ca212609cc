"""Long logs and start-up: python -m benchmarks.long_logs [memory] [twin_memory] [start_up] [--before SOURCE]

SOURCE is the `src` folder of an earlier version, whose start-up is then measured in turns with this one's.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pinocchio as pin
import polars as pl

import torquefit as tf
from tests import servo_arm
from tests.arms import TrueArm, multisine, random_urdf

URDF = random_urdf(7, joints=4)
TRUE = TrueArm.near(URDF)
# A child's peak memory starts from its parent's, so a small process in between takes the measure.
MEASURE = """
import os, subprocess, sys
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)
sys.exit(status != 0)
"""
COMMANDS = {
    "evaluate": "evaluate out/model.tfit {log}",
    "predict": "predict out/model.tfit {log} -o torque.csv",
    "predict --band": "predict out/model.tfit {log} -o torque.csv --band",
    "contacts": "contacts out/model.tfit {log} -o external.csv",
    "adapt": "adapt out/model.tfit {log} -o adapt.html",
    "payload": "payload out/model.tfit {log}",
    "tare": "tare out/model.tfit {log} -o tared.tfit",
    "check": "check {log} --robot robot.urdf",
}
STARTS = {
    "predict": "predict out/model.tfit short.csv -o torque.csv",
    **{
        f"export --to {to}": f"export out/model.tfit --to {to} -o arm.{suffix}"
        for to, suffix in {"c": "c", "urdf": "urdf", "mjcf": "xml"}.items()
    },
}


def measured(folder, command, source=None):
    """CPU seconds and peak megabytes of a command, in a process of its own."""
    # An installed program has its bytecode.
    environment = {key: x for key, x in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
    environment |= {"PYTHONPATH": str(source.absolute())} if source else {}
    words = [sys.executable, "-c", MEASURE, sys.executable, "-m", "torquefit", *command.split()]
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return tuple(map(float, done.stdout.split()))


def write_log(path, seconds, seed):
    """Noisy rows at 1 kHz, a minute at a time."""
    pool = pin.ModelPool(TRUE.model, 1)
    with path.open("wb") as file:
        for start in range(0, seconds, 60):
            clock = start + np.arange(1000 * min(60, seconds - start)) / 1000
            q, dq, ddq = multisine(clock, 4, seed)
            drive = TRUE.rotor * ddq + TRUE.viscous * dq + TRUE.coulomb * np.tanh(dq / 0.01)
            torque = pin.rneaInParallel(1, pool, q.T, dq.T, ddq.T).T + drive
            noise = np.random.default_rng([seed, start]).normal(size=(3, *q.shape))
            tables = {"position": q + 1e-5 * noise[0], "velocity": dq + 1e-3 * noise[1]}
            tables["torque"] = torque + 0.1 * noise[2]
            columns = {f"j{k}_{name}": table[:, k] for name, table in tables.items() for k in range(4)}
            frame = pl.DataFrame({"time": clock, **columns})
            frame.write_csv(file, include_header=not start, float_precision=6)


def memory(folder, _):
    measured(folder, "fit robot.urdf train.csv -o out")
    for name, seconds in {"usual.csv": 360, "hour.csv": 3600}.items():
        write_log(folder / name, seconds, 3)
    times = {}
    for name, command in COMMANDS.items():
        measured(folder, command.format(log="short.csv"))  # fills the kernels' cache
        usual, hour = (measured(folder, command.format(log=log)) for log in ("usual.csv", "hour.csv"))
        times[name] = hour[0]
        compare(name, usual, hour)
    print(f"contacts takes {times['contacts'] / times['evaluate']:.2f} times as long as evaluate")


def twin_memory(folder, _):
    """Only the commands of the long logs count, so those are not simulated."""
    (folder / "desk.urdf").write_text(servo_arm.urdf())
    logs = [servo_arm.ServoArm().episode(seed) for seed in range(3)]
    tf.fit_twin(tf.Robot.load(folder / "desk.urdf"), logs).save(folder / "desk.ttwin")
    peaks = []
    for seconds in (10, 360, 3600):  # The first fills the kernels' cache.
        clock = np.arange(1000 * seconds) / 1000
        q = 0.5 + 0.3 * multisine(clock, 4, 3)[0]
        signals = {"position": q, "command": q + 0.1 * np.gradient(q, clock, axis=0)}
        columns = {f"{j}_{s}": x[:, k] for s, x in signals.items() for k, j in enumerate(servo_arm.JOINTS)}
        pl.DataFrame({"time": clock, **columns}).write_csv(folder / "commands.csv", float_precision=6)
        peaks.append(measured(folder, "predict desk.ttwin commands.csv -o played.csv"))
    compare("a twin's predict", *peaks[1:])


def compare(name, usual, hour):
    print(
        f"{name}: 6 min take {usual[1]:.0f} MB and {usual[0]:.1f} CPU s; "
        f"1 h takes {hour[1]:.0f} MB and {hour[0]:.1f} CPU s; {hour[1] / usual[1]:.2f} times the memory",
        flush=True,
    )


def start_up(folder, before):
    measured(folder, "fit robot.urdf train.csv -o out", before)  # a model that both versions read
    sources = [None, before] if before else [None]
    for name, command in STARTS.items():
        runs = [[measured(folder, command, source)[0] for source in sources] for _ in range(8)]
        now, *earlier = np.median(runs[1:], axis=0)
        peer = "".join(f"; before: {x:.2f} CPU s; {now / x:.2f} times that" for x in earlier)
        print(f"{name}: {now:.2f} CPU s{peer}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--before", type=Path, metavar="SOURCE")
    given = parser.parse_args()
    for benchmark in (memory, twin_memory, start_up):
        if benchmark.__name__ in given.names or not given.names:
            with tempfile.TemporaryDirectory() as scratch:
                (Path(scratch) / "robot.urdf").write_text(URDF)
                write_log(Path(scratch) / "train.csv", 60, 1)
                write_log(Path(scratch) / "short.csv", 10, 2)
                benchmark(Path(scratch), given.before)
