from pathlib import Path
from typing import Annotated

from typer import Argument

from torquefit.base.errors import InputError
from torquefit.base.progress import printable
from torquefit.cli import _federate_options as training
from torquefit.cli._options import Accept, AsJson, Results, RobotFile, SetupFile, TestLogs
from torquefit.cli._terminal import show_results


def simulate(
    robot: RobotFile,
    sites: Annotated[
        list[Path], Argument(metavar="SITE...", help="For each site, a log or a folder of logs.")
    ],
    output: Results,
    setup: SetupFile = None,
    test: TestLogs = None,
    accept: Accept = None,
    network: training.NetworkKind = None,
    strategy: training.StrategyName = None,
    rounds: training.Rounds = None,
    per_round: training.PerRound = None,
    steps: training.Steps = None,
    clip: training.Clip = None,
    noise: training.Noise = None,
    seed: training.Seed = None,
    as_json: AsJson = False,
) -> None:
    """Try a whole federation in one process: merge the sites, then train a network across them.

    Example: torquefit federate simulate arm.urdf north/ south/ west/ -o out/
    """
    settings = training.settings_of(
        network=network,
        strategy=strategy,
        rounds=rounds,
        per_round=per_round,
        steps=steps,
        quorum=1,
        clip=clip,
        noise=noise,
        seed=seed,
    )
    import torquefit as tf
    from torquefit.federate.rounds import OUTPUTS
    from torquefit.jobs._rounds import simulate_federation

    for path in sites:
        if sites.count(path) > 1:
            raise InputError(path, "It is given twice, and would count twice.", "Give each site once.")
    arm = tf.Robot.load(robot, setup=setup)
    logs = {printable(str(path)): tf.read(path, robot=arm) for path in sites}
    tests = tf.read(*test, robot=arm) if test else None
    outcome = simulate_federation(arm, logs, settings, output, tests, accept or ())
    show_results(output, OUTPUTS, as_json, outcome.text())


COMMANDS = (simulate,)
