from collections.abc import Sequence

from torquefit._files import PathLike
from torquefit.identify import Excerpt
from torquefit.logs import Recording
from torquefit.model import Fitted, Model
from torquefit.pipeline._method import Method
from torquefit.robot import Arm


def identify_with_network(
    arm: Arm, logs: Sequence[Recording], method: Method
) -> tuple[Fitted, list[Excerpt]]:
    """Also serves `method.start_from`."""
    raise NotImplementedError


def export_onnx(model: Model, path: PathLike) -> None:
    raise NotImplementedError
