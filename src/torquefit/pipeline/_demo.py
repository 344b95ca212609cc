"""Simulates an arm with hidden parameters, fits it, and leaves everything as an example."""

from pathlib import Path

from torquefit._files import check_outputs, write_files
from torquefit._progress import track
from torquefit.errors import InputError
from torquefit.logs import read, write_csv
from torquefit.model import Estimate, Results
from torquefit.pipeline._fit import OUTPUTS, run_fit
from torquefit.report import true_value
from torquefit.robot import Robot
from torquefit.sim import DemoArm

_SECONDS = {"train/run1.csv": 30.0, "train/run2.csv": 30.0, "test/run3.csv": 15.0}


def run_demo(folder: Path) -> tuple[Results, list[tuple[Estimate, float]]]:
    """The results, and some measured quantities with their true values."""
    example, arm = folder / "example", DemoArm(seed=1)
    urdf = example / "arm.urdf"
    outputs = [*(folder / name for name in OUTPUTS), urdf, *(example / name for name in _SECONDS)]
    check_outputs(outputs, [])
    if (taken := [path for path in outputs if path.exists()]) and not urdf.exists():
        raise InputError(
            taken[0], "The demo would replace this file, which is not its own.", "Choose another folder."
        )

    files = {urdf: arm.urdf.encode()}
    for name in track(list(_SECONDS), "Simulating"):
        episode = arm.record(_SECONDS[name], name)._recording
        table = episode.load(arm.joints, ["position", "torque"])
        columns = {"time": table["time"]}
        for signal, values in ((signal, table[signal]) for signal in ("position", "torque")):
            columns |= {
                f"{joint}_{signal}": x.round(6) for joint, x in zip(arm.joints, values.T, strict=True)
            }
        files[example / name] = write_csv(columns)
    write_files(files)

    *train, test = read(*(example / name for name in _SECONDS))
    outcome, truth = run_fit(Robot.load(urdf), train, test), arm.truth()
    write_files(outcome.files(folder, truth))
    results = outcome.fitted.results
    # Per joint, its friction and the rigid quantity that is known best.
    shown = []
    for joint in arm.joints:
        own = [e for e in (*results.links, *results.combinations, *results.drive) if e.joint == joint]
        own = [e for e in own if e.label == "measured"]
        rigid = [e for e in own if e.unit.startswith("kg")]
        shown += sorted(rigid, key=lambda e: (e.high - e.low) / abs(e.value))[:1]
        shown += [e for e in own if e.name == "viscous"]
        shown += [e for e in own if e.name.startswith(("dry friction", "coulomb"))][:1]
    return results, [(estimate, true_value(estimate, truth)) for estimate in shown]
