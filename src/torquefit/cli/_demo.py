import shlex
from pathlib import Path
from statistics import geometric_mean
from typing import Annotated

from typer import Option

from torquefit.cli._terminal import complain, say


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the example and its results.")
    ] = Path("torquefit-demo"),
) -> None:
    """Design a motion, run it on a simulated arm, fit that, and track better with the fit.

    Example: torquefit demo -o demo/
    """
    from torquefit.model import error_table
    from torquefit.pipeline._demo import run_demo

    outcome = run_demo(output)
    results = outcome.results
    say(f"{results.headline.verdict()}\n\n{error_table(results.headline)}\n")
    say(f"{'joint':16}{'parameter':22}{'URDF':>8}{'fit':>8}{'±':>8}{'truth':>8}  unit")
    for estimate, truth in outcome.compared:
        values = estimate.urdf, estimate.value, estimate.high - estimate.value, truth
        say(f"{estimate.joint:16}{estimate.name:22}{''.join(f'{x:8.3f}' for x in values)}  {estimate.unit}")
    say(f"\n{'joint':16}{'URDF':>8}{'fit':>8}{'gain':>8}")
    gains = outcome.with_urdf / outcome.with_model
    for joint, old, new in zip(results.headline.joints, outcome.with_urdf, outcome.with_model, strict=True):
        say(f"{joint:16}{1000 * old:8.3f}{1000 * new:8.3f}{old / new:7.1f}×")
    say(
        "RMS tracking error in mrad on the test motion, with each feed-forward and the same PID gains.\n"
        f"With the fit's, the arm tracks {geometric_mean(gains):.1f} times better."
    )
    urdf, train, test = (str(output / "example" / name) for name in ("arm.urdf", "train", "test"))
    again = shlex.join(["torquefit", "fit", urdf, train, "--test", test, "-o", "out"])
    complain(
        f"\nOpen {output / 'report.html'}. The same fit, as you would run it on your own arm:\n  {again}"
    )
