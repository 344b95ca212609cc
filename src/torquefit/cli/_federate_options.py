"""The options of a federated training, which `simulate` and the coordinator share."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from torquefit.base.extras import require

if TYPE_CHECKING:
    from torquefit.federate.rounds import Settings


class _Network(StrEnum):
    RESIDUAL = "residual"
    GRU = "gru"


class _Strategy(StrEnum):
    FEDAVG = "fedavg"
    FEDPROX = "fedprox"
    FEDCUBEQ = "fedcubeq"
    FEDCUBENQ = "fedcubenq"
    UNIFORM = "uniform"
    RARITY = "rarity"


NetworkKind = Annotated[
    _Network | None, Option(help="A residual on the merged model (the default), or a GRU without physics.")
]
StrategyName = Annotated[_Strategy | None, Option(help="How the sites are weighed. By default, fedavg.")]
Rounds = Annotated[int | None, Option(metavar="N", help="Rounds of training. By default, 30.")]
PerRound = Annotated[int | None, Option(metavar="N", help="The most sites in a round. By default, 4.")]
Steps = Annotated[
    int | None, Option("--site-steps", metavar="N", help="Steps at a site in a round. By default, 50.")
]
Quorum = Annotated[int | None, Option(metavar="N", help="The fewest sites that make a round. By default, 2.")]
Clip = Annotated[float | None, Option(metavar="LENGTH", help="Sites shorten their updates to this.")]
Noise = Annotated[
    float | None,
    Option("--update-noise", metavar="FACTOR", help="Sites add noise of this times --clip to each weight."),
]
Seed = Annotated[int | None, Option(metavar="N", help="Varies the first weights, the sites and the batches.")]


def settings_of(**options: Any) -> "Settings":
    """From the options above, by their parameters' names. One that is None keeps its default."""
    require("federated", "Training across sites", "flwr", "torch", "onnxruntime")
    from torquefit.federate.rounds import Settings

    given = {name: value for name, value in options.items() if value is not None}
    choices: dict[str, Any] = {name: x.value for name, x in given.items() if isinstance(x, StrEnum)}
    return Settings(**given | choices)
