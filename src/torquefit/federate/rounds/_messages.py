"""Everything that passes between the coordinator and a site: one JSON body, and perhaps the weights.

Each side takes the other's messages as untrusted. JSON has no NaN, and the types bound the rest.
"""

import hashlib
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
import numpy as np
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, RecordDict
from msgspec import Meta, Struct

from torquefit.base.arrays import Floats
from torquefit.federate.rounds._settings import (
    MOST_BATCH,
    MOST_CLIP,
    MOST_NOISE,
    MOST_PROXIMAL,
    MOST_RATE,
    MOST_STEPS,
    Kind,
)
from torquefit.model import Design, Fitted

VERSION = 2
_FINGERPRINT_VERSION = 1  # Checkpoints hold the fingerprint, so it outlasts a version of the messages.
MOST_BOXES, MOST_CENTRES = 100, 12
GATE_INPUTS = 5  # of each joint's eight inputs, the first ones, which say where a motion is
# Why a message is left out, by code. Only a code leaves a site, since a text could hold a value or a path.
FAULTS = {
    "mismatch": "it has another model, or another version of torquefit",
    "boxes-withheld": "it does not share the boxes that this strategy needs",
    "limit-reached": "it has answered as often as it allows",
    "failed": "it failed",
    "no-answer": "it did not answer",
    "malformed": "its message is malformed",
    "weights-shape": "its weights have the wrong shape",
    "figures-shape": "its figures have the wrong shape",
    "not-finite": "its weights are not finite",
    "moved-too-far": "its weights moved farther than training can move them",
}

_Number = Annotated[float, Meta(ge=-1e18, le=1e18)]
_Size = Annotated[float, Meta(ge=0, le=1e18)]
_Positive = Annotated[float, Meta(ge=1e-12, le=1e18)]
_Count = Annotated[int, Meta(ge=1, le=10**6)]
_Corner = tuple[_Number, _Number, _Number]
Body = TypeVar("Body", bound=Struct)


class MessageError(Exception):
    """A message that cannot be used. Its text is always ours, never the sender's."""

    def __init__(self, code: str) -> None:
        super().__init__(FAULTS[code])
        self.code = code


class Moments(Struct, frozen=True):
    """Of one site's training motion, or of all."""

    mean: list[_Number]  # of a network's inputs
    variance: list[_Size]
    bank: list[_Positive]  # as `bank_sizes`
    target_mean: list[_Number]  # per joint, of the torque that is learned
    target_variance: list[_Size]


class Request(Struct, frozen=True):
    kind: ClassVar[str]
    model: str  # as `fingerprint`
    network: Kind


class DescribeRequest(Request, frozen=True):
    kind: ClassVar[str] = "query"
    boxes: bool  # whether the strategy needs them


class SiteDescription(Struct, frozen=True, rename={"centres": "places"}):
    """The answer to a `DescribeRequest`. Its figures leave out the rests, and its means are coarse."""

    ticks: _Count  # that the site learns from
    moments: Moments
    # Round the tool's path in each log, in metres. Empty unless asked for.
    boxes: Annotated[list[tuple[_Corner, _Corner]], Meta(max_length=MOST_BOXES)]
    # Each is the mean of many ticks' inputs.
    centres: Annotated[list[list[_Number]], Meta(min_length=1, max_length=MOST_CENTRES)]
    counts: list[_Count]  # of the ticks round each centre
    scatter: list[_Size]  # the inputs' variance about the centres


class TrainRequest(Request, frozen=True):
    kind: ClassVar[str] = "train"
    moments: Moments
    steps: Annotated[int, Meta(ge=1, le=MOST_STEPS)]
    batch: Annotated[int, Meta(ge=1, le=MOST_BATCH)]  # A site takes no fewer than its limits allow.
    rate: Annotated[float, Meta(gt=0, le=MOST_RATE)]
    proximal: Annotated[float, Meta(ge=0, le=MOST_PROXIMAL)]
    clip: Annotated[float, Meta(ge=0, le=MOST_CLIP)]
    noise: Annotated[float, Meta(ge=0, le=MOST_NOISE)]
    seed: Annotated[int, Meta(ge=0)]


class TrainReply(Struct, frozen=True):
    """Comes with the site's new weights."""

    # Of the weights that it was sent, on held-out motion, as a share of the physical model's.
    # A site that insists on noise withholds it, since it would go out without any.
    error: _Size | None
    deviation: Annotated[float, Meta(ge=0, le=MOST_CLIP * MOST_NOISE)]  # of the noise on each weight


class EvaluateRequest(Request, frozen=True):
    kind: ClassVar[str] = "evaluate"
    moments: Moments
    centres: Annotated[list[list[_Number]], Meta(min_length=1, max_length=1024)]
    reach: _Positive  # from the centres, where the network starts to fade


class Evaluation(Struct, frozen=True):
    """Sums over a site's held-out ticks, per joint."""

    ticks: _Count
    physical: list[_Size]  # the physical model's squared errors
    products: tuple[list[_Size], list[_Number], list[_Size]]  # as `neural.products`
    widths: tuple[list[_Size], list[_Size]]  # that hold 90% of the errors, without the network and with it


def fingerprint(fitted: Fitted) -> str:
    """Of all that decides what a site would learn."""
    dynamics, drive = fitted.dynamics, fitted.dynamics.drive
    digest = hashlib.sha256(
        msgspec.json.encode([_FINGERPRINT_VERSION, drive.arm.names, drive.terms, fitted.smoothing])
    )
    for array in (dynamics.links, dynamics.coefficients, drive.reference, drive.centre):
        digest.update(array.astype("<f8").tobytes())
    return digest.hexdigest()[:32]


def five_digits(values: Floats) -> list[Any]:
    """As nested lists with five digits, which is plenty and keeps messages short."""
    return np.vectorize(lambda x: float(f"{x:.5g}"), otypes=[float])(values).tolist()


def record_of(weights: Floats) -> ArrayRecord:
    return ArrayRecord({"weights": Array(weights.astype("<f4"))})


def content_of(body: Struct, arrays: ArrayRecord | None = None) -> RecordDict:
    content = RecordDict({"body": ConfigRecord({"version": VERSION, "json": msgspec.json.encode(body)})})
    if arrays is not None:
        content["arrays"] = arrays
    return content


def body_of(message: Message, kind: type[Body]) -> Body:
    record = message.content.config_records.get("body") or ConfigRecord()
    if record.get("version") != VERSION:
        raise MessageError("mismatch")
    try:
        return msgspec.json.decode(record["json"], type=kind)  # type: ignore[arg-type]
    except (KeyError, TypeError, RecursionError, msgspec.DecodeError):
        raise MessageError("malformed") from None


def weights_of(record: ArrayRecord | None, size: int) -> Floats:
    """The header is compared, not parsed, since NumPy would reserve whatever size it claims."""
    like, array = record_of(np.zeros(size))["weights"].data, record.get("weights") if record else None
    header = len(like) - 4 * size
    if array is None or len(array.data) != len(like) or array.data[:header] != like[:header]:
        raise MessageError("weights-shape")
    weights = np.frombuffer(array.data, "<f4", offset=header)
    if not np.isfinite(weights).all():
        raise MessageError("not-finite")
    return weights


def check_lengths(length: int, *lists: list[float] | list[int]) -> None:
    if any(len(own) != length for own in lists):
        raise MessageError("figures-shape")


def check_moments(moments: Moments, design: Design) -> None:
    check_lengths(design.inputs, moments.mean, moments.variance)
    check_lengths(design.order, moments.bank)
    check_lengths(design.joints, moments.target_mean, moments.target_variance)


def check_description(site: SiteDescription, design: Design) -> None:
    check_moments(site.moments, design)
    check_lengths(GATE_INPUTS * design.joints, site.scatter, *site.centres)
    check_lengths(len(site.centres), site.counts)
