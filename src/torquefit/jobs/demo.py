"""On an arm with hidden parameters: design a motion, simulate it, fit, and track with the fit."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import check_outputs, read_bytes, write_files
from torquefit.excitation import Request
from torquefit.jobs._excite import preview_path, run_excite
from torquefit.jobs._fit import OUTPUTS, run_fit
from torquefit.jobs._simulate import simulate, tracking_error
from torquefit.logs import read
from torquefit.model import Estimate, Model, Results
from torquefit.report import true_value
from torquefit.robot import Robot
from torquefit.sim import SimulatedArm, demo_arm

_EXAMPLE = ("arm.urdf", "scenario.toml", "trajectory.csv", "train/run1.csv", "test/run2.csv")
_DESIGN = Request(seconds=30, evaluations=200)  # a short search, to keep the demo quick
_TEST_SECONDS = 15.0


@dataclass(frozen=True, eq=False)
class Demo:
    """What the demo found."""

    results: Results
    compared: list[tuple[Estimate, float]]  # some measured quantities, with their true values
    with_urdf: Floats  # (n,), the RMS tracking error on the test motion with that feed-forward
    with_model: Floats


def run_demo(folder: Path) -> Demo:
    """Run the demo, and leave every input and output in `folder` as an example.

    Raises:
        InputError: With the code `exists` if the folder holds files that are not the demo's own.
    """
    example = urdf, scenario, trajectory, train, test = [folder / "example" / name for name in _EXAMPLE]
    outputs = [*(folder / name for name in OUTPUTS), *example, preview_path(trajectory)]
    check_outputs(outputs, [])
    own = dict(zip((urdf, scenario), demo_arm(), strict=True))
    taken = [path for path, content in own.items() if path.exists() and read_bytes(path) != content]
    if not urdf.exists():
        taken += [path for path in outputs if path.exists()]
    if taken:
        raise InputError(
            taken[0],
            "The demo would replace this file, which is not its own.",
            "Choose another folder.",
            "exists",
        )
    write_files(own)
    robot = Robot.load(urdf)
    run_test_motion = partial(simulate, robot, "multisine", scenario=scenario, seconds=_TEST_SECONDS, seed=1)

    design = run_excite(robot, _DESIGN, trajectory)
    simulate(robot, design.episode(), scenario=scenario, output=train)
    with_urdf = tracking_error(run_test_motion(feedforward="urdf", output=test))
    outcome, truth = (
        run_fit(robot, read(train), read(test)),
        SimulatedArm.load(robot._arm, scenario).bare.truth(),
    )
    outcome.write(folder, truth=truth)
    results = outcome.fitted.results
    compared = [(estimate, true_value(estimate, truth)) for estimate in _best_known(results)]
    return Demo(
        results, compared, with_urdf, tracking_error(run_test_motion(feedforward=Model(outcome.fitted)))
    )


def _best_known(results: Results) -> list[Estimate]:
    """Per joint, its friction and the rigid quantity that is known best."""
    shown = []
    for joint in results.headline.joints:
        own = [e for e in (*results.links, *results.combinations, *results.drive) if e.joint == joint]
        own = [e for e in own if e.label == "measured"]
        rigid = [e for e in own if e.unit.startswith("kg")]
        shown += sorted(rigid, key=lambda e: (e.high - e.low) / abs(e.value))[:1]
        shown += [e for e in own if e.name == "viscous"]
        shown += [e for e in own if e.name.startswith(("dry friction", "coulomb"))][:1]
    return shown
