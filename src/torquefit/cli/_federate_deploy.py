import signal
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from torquefit.base.errors import InputError
from torquefit.base.extras import require
from torquefit.cli._federate_options import (
    Clip,
    NetworkKind,
    Noise,
    PerRound,
    Quorum,
    Rounds,
    Seed,
    Steps,
    StrategyName,
    settings_of,
)
from torquefit.cli._options import Accept, AsJson, Logs, SetupFile
from torquefit.cli._terminal import complain, show_results, tell_written

_LOOPBACK = "127.0.0.1:9092"
_LONGEST_TIMEOUT = 30 * 86400


def _seconds(value: float) -> float:
    if not 1 <= value <= _LONGEST_TIMEOUT:
        raise InputError("--timeout", f"It is {value:g}.", f"Give seconds from 1 to {_LONGEST_TIMEOUT}.")
    return value


Merged = Annotated[Path, Argument(metavar="MODEL", help="The merged model.tfit, the same for every party.")]
OwnKeys = Annotated[Path, Option("--keys", metavar="DIR", help="This party's folder from `federate keys`.")]
Timeout = Annotated[
    float, Option(metavar="S", callback=_seconds, help="How long to wait for the other side, in seconds.")
]


def keys(
    names: Annotated[list[str], Argument(metavar="SITE...", help="A name for each site.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the keys.")],
) -> None:
    """Make the coordinator's TLS certificate and a key for each site, or add sites.

    Example: torquefit federate keys north south -o keys/
    """
    require("federated", "Making keys", "flwr")
    from torquefit.federate.deploy import make_keys

    tell_written(make_keys(names, output))
    complain("Each folder is a secret. Give each party its own, and no other.")


def coordinate(
    model: Merged,
    own_keys: OwnKeys,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="For the checkpoint and results.")],
    listen: Annotated[str, Option(metavar="HOST:PORT", help="Where the sites connect.")] = _LOOPBACK,
    sites: Annotated[
        int | None, Option(metavar="N", help="Start once so many are there. By default, all that have a key.")
    ] = None,
    timeout: Timeout = 600,
    network: NetworkKind = None,
    strategy: StrategyName = None,
    rounds: Rounds = None,
    per_round: PerRound = None,
    steps: Steps = None,
    quorum: Quorum = None,
    clip: Clip = None,
    noise: Noise = None,
    seed: Seed = None,
    as_json: AsJson = False,
) -> None:
    """Train a network with the sites that join. If it is stopped, the same command resumes.

    Example: torquefit federate coordinate merged/model.tfit --keys keys/coordinator -o out/
    """
    settings = settings_of(
        network=network,
        strategy=strategy,
        rounds=rounds,
        per_round=per_round,
        steps=steps,
        quorum=quorum,
        clip=clip,
        noise=noise,
        seed=seed,
    )
    import torquefit as tf
    from torquefit.federate.deploy import Address, CoordinatorKeys
    from torquefit.federate.rounds import OUTPUTS
    from torquefit.jobs._deploy import coordinate_sites

    address, known = Address.parse(listen), CoordinatorKeys.load(own_keys)
    _end_tidily()
    outcome = coordinate_sites(tf.load(model), settings, known, address, output, sites, timeout, complain)
    show_results(output, OUTPUTS, as_json, outcome.text())


def join(
    model: Merged,
    logs: Logs,
    own_keys: OwnKeys,
    coordinator: Annotated[str, Option(metavar="HOST:PORT", help="Where it listens.")] = _LOOPBACK,
    timeout: Timeout = 600,
    setup: SetupFile = None,
    accept: Accept = None,
) -> None:
    """Take part in a coordinator's training as one site. The logs stay here.

    Example: torquefit federate join merged/model.tfit logs/ --keys north/ --coordinator hub.lan:9092
    """
    require("federated", "Training across sites", "flwr", "torch", "onnxruntime")
    from torquefit.federate.deploy import Address, SiteKeys, serve

    address, own = Address.parse(coordinator), SiteKeys.load(own_keys)
    import torquefit as tf
    from torquefit.jobs._rounds import prepare_site

    site = prepare_site(tf.load(model), tf.read(*logs, setup=setup), accept or ())
    _end_tidily()
    serve(site.answer, own, address, timeout)
    complain("Training is over. The coordinator has the model.")


def _end_tidily() -> None:
    """A service manager's SIGTERM acts as Ctrl-C does, so that the other side hears of it at once."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


COMMANDS = (keys, coordinate, join)
