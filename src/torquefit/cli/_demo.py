import shlex
from pathlib import Path
from typing import Annotated

from typer import Option

from torquefit.cli._terminal import complain, say


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the example and its results.")
    ] = Path("torquefit-demo"),
) -> None:
    """Simulate an arm with hidden parameters, fit it, and compare with the truth.

    Example: torquefit demo -o demo/
    """
    from torquefit.model import error_table
    from torquefit.pipeline._demo import run_demo

    results, compared = run_demo(output)
    say(f"{results.headline.verdict()}\n\n{error_table(results.headline)}\n")
    say(f"{'joint':16}{'parameter':22}{'URDF':>8}{'fit':>8}{'±':>8}{'truth':>8}  unit")
    for estimate, truth in compared:
        values = estimate.urdf, estimate.value, estimate.high - estimate.value, truth
        say(f"{estimate.joint:16}{estimate.name:22}{''.join(f'{x:8.3f}' for x in values)}  {estimate.unit}")
    urdf, train, test = (str(output / "example" / name) for name in ("arm.urdf", "train", "test"))
    again = shlex.join(["torquefit", "fit", urdf, train, "--test", test, "-o", "out"])
    complain(
        f"\nOpen {output / 'report.html'}. The same fit, as you would run it on your own arm:\n  {again}"
    )
