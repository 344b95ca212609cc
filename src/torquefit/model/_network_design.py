"""The sizes of a residual network, and so the arrays that a model file must hold for it."""

from typing import Annotated, Literal

import msgspec

Architecture = Literal["mlp", "gru", "transformer", "bigru"]
Shapes = dict[str, tuple[int, ...]]
_Size = Annotated[int, msgspec.Meta(ge=1, le=1024)]

WINDOW = 13  # ticks that a Transformer's layer, or each direction of the bidirectional GRU, sees
LAYERS, HEADS = 2, 4  # of the Transformer


class Design(msgspec.Struct, frozen=True):
    """A network's architecture and sizes."""

    architecture: Architecture
    joints: _Size
    members: _Size
    tick: Annotated[float, msgspec.Meta(ge=1e-4, le=10)]  # seconds
    width: _Size  # of the perceptron's two hidden layers
    hidden: Annotated[int, msgspec.Meta(ge=0, le=1024, multiple_of=HEADS)]  # what the core gives it
    order: _Size  # of the bank's polynomials
    landmarks: _Size
    alone: bool = False  # whether it gives the whole torque, and so cannot fade in

    def __post_init__(self) -> None:
        if (self.architecture == "mlp") != (self.hidden == 0):
            raise ValueError("the network's core does not suit its architecture")
        if self.alone and self.architecture != "bigru":
            raise ValueError("only the bidirectional GRU stands alone")

    @property
    def look_ahead(self) -> float:
        """Seconds of planned motion that the network needs."""
        return WINDOW * self.tick if self.architecture == "bigru" else 0.0

    @property
    def inputs(self) -> int:
        """The number of inputs: eight for each joint."""
        return 8 * self.joints

    @property
    def fed(self) -> int:
        """The number of values that a tick takes: the inputs, and those of any planned motion."""
        return self.inputs + (self.inputs // 2 if self.look_ahead else 0)

    @property
    def bank(self) -> int:
        """The size of the fixed memory: `order` coefficients for each speed and load."""
        return 2 * self.joints * self.order

    @property
    def context(self) -> int:
        """The size of what the perceptron reads of the memory."""
        return self.bank + self.hidden

    @property
    def memory(self) -> int:
        """The size of a member's whole state."""
        windows = {"transformer": LAYERS * self.hidden, "bigru": self.inputs}
        return self.context + WINDOW * windows.get(self.architecture, 0)

    def shapes(self) -> Shapes:
        """Return the shape of each of the network's arrays, by name."""
        n, seen = self.joints, self.inputs + self.bank
        return {
            "input_mean": (self.inputs,),
            "input_scale": (self.inputs,),
            "bank_transition": (self.order, self.order),
            "bank_inflow": (self.order, 1),
            **self.weights(),
            "gain": (n,),
            "focus": (seen,),  # how much each input and each entry of the bank counts in a distance
            "landmarks": (self.landmarks, seen),
            "reach": (2,),  # the distances at which the residual starts to fade, and is gone
            "band": (4, n),
        }

    def weights(self) -> Shapes:
        """Return the shapes of the learned arrays, which have the members on the first axis."""
        own = {
            "input_weights": (self.inputs, self.width),
            "context_weights": (self.context, self.width),
            "first_bias": (1, self.width),
            "second_weights": (self.width, self.width),
            "second_bias": (1, self.width),
            "output_weights": (self.width, self.joints),
            "output_bias": (1, self.joints),
        }
        return {name: (self.members, *shape) for name, shape in (own | self._core()).items()}

    def _core(self) -> Shapes:
        size = self.hidden
        if self.architecture == "gru":
            return _gru("gru", self.inputs, size)
        if self.architecture == "bigru":
            half = self.inputs // 2, size // 2
            return _gru("forward", *half) | _gru("backward", *half)
        if self.architecture == "transformer":
            layer: Shapes = dict.fromkeys(("query", "key", "value"), (size, size))
            layer |= {"age": (WINDOW, HEADS, 1), "up": (size, 2 * size), "down": (2 * size, size)}
            layers = {f"layer{k}_{name}": shape for k in range(LAYERS) for name, shape in layer.items()}
            return {"embedding": (self.inputs, size), **layers}
        return {}


def _gru(name: str, inputs: int, size: int) -> Shapes:
    return {
        f"{name}_input": (inputs, 3 * size),
        f"{name}_state": (size, 3 * size),
        f"{name}_bias": (1, 3 * size),
    }
