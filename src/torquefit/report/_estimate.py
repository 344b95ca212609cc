"""The page of a family's estimate: each interval within the family's range, and the torques."""

from collections import Counter
from typing import Any

from torquefit.base.arrays import Floats
from torquefit.report._html import fill, packed
from torquefit.robot import Arm


def render_estimate(arm: Arm, data: dict[str, Any], time: Floats, torques: Floats) -> bytes:
    """`torques` is (3, rows, n): logged, of the estimate, and of the URDF."""
    varying = [x for x in data["parameters"] if x["label"] != "fixed"]
    rows = {name: [x | {"bars": _bars(x)} for x in varying if x["joint"] == name] for name in arm.names}
    plots = {"time": packed(time), "joints": [list(map(packed, own)) for own in torques.transpose(2, 0, 1)]}
    labels = Counter(x["label"] for x in varying)
    return fill("estimate.html", arm=arm, data=data, rows=rows, labels=labels, plots=plots)


def _bars(parameter: dict[str, Any]) -> list[tuple[float, float]]:
    """The left edge and the width of the family's range and of the interval, in percent."""
    ranges = parameter["family"], parameter["interval"]
    least, most = min(low for low, _ in ranges), max(high for _, high in ranges)
    return [
        (100 * (low - least) / (most - least), 100 * (high - low) / (most - least)) for low, high in ranges
    ]
