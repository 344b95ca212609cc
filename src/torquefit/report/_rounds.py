"""The page of a federated training: how much each site counted, and what it gained."""

from collections.abc import Mapping, Sequence
from typing import Any

from torquefit.model import Fitted
from torquefit.report._html import fill


def render_rounds(fitted: Fitted, federation: Mapping[str, Any], table: Sequence[Sequence[str]]) -> bytes:
    """`federation` is as in `summary.json`, and `table` has a header and then a row for each of its sites."""
    rounds = federation["rounds"]

    def drawn(site: Mapping[str, Any]) -> dict[str, Any]:
        own = [past for past in rounds if site["name"] in past["weights"]]
        series = {key: [past[key].get(site["name"]) for past in own] for key in ("weights", "errors")}
        return {"rounds": [past["number"] for past in own], **series}

    return fill(
        "rounds.html",
        robot=fitted.arm.urdf.name,
        results=fitted.results,
        federation=federation,
        table=table,
        lost=[(past["number"], *pair) for past in rounds for pair in past["left_out"].items()],
        plots={"sites": list(map(drawn, federation["sites"]))},
    )
