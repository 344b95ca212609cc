"""Holds our torques to those of a format's reference loader, and finds the setting that parts them.

The same comparison judges a description that is loaded and a file that is exported. It knows no setting
by name: it takes each out of the document in turn, and sees which brings the torques together.
"""

import os
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree

from torquefit.base import xml
from torquefit.base.arrays import Floats
from torquefit.base.errors import InputError
from torquefit.base.files import writing
from torquefit.base.xml import Element
from torquefit.robot._urdf import Joint

States = tuple[Floats, Floats, Floats]  # q, dq, ddq, each (samples, n)
Setting = tuple[Element, str]  # an attribute, or with no name the empty element itself

_SAMPLES = 8
_TOLERANCE = 1e-5  # of a joint's largest torque
_LEAST_SCALE = 1e-4  # of the arm's largest torque, for a joint that feels next to nothing
_SEARCH_SECONDS = 20.0
# What draws the arm is no setting: to take it out would give another arm.
_STRUCTURE = {
    *(
        "name",
        "class",
        "childclass",
        "type",
        "link",
        "joint",
        "jointinparent",
        "coef",
        "gear",
        "file",
        "mesh",
    ),
    *(
        "pos",
        "quat",
        "euler",
        "axisangle",
        "xyaxes",
        "zaxis",
        "angle",
        "eulerseq",
        "xyz",
        "rpy",
        "axis",
        "ref",
    ),
    *("size", "fromto", "gravity", "mass", "value", "diaginertia", "fullinertia"),
    *("ixx", "ixy", "ixz", "iyy", "iyz", "izz"),
}
_STDERR = threading.RLock()


def probe_states(joints: Sequence[Joint]) -> States:
    """Return a few states, the same each time, in which every joint is well away from rest."""
    q, dq, ddq = np.random.default_rng(0).uniform(-1, 1, (3, _SAMPLES, len(joints)))
    reach = np.array([0.2 if joint.kind == "prismatic" else 1.0 for joint in joints])
    return 3 * reach * q, reach * (2 * dq + 0.5 * np.sign(dq)), 10 * reach * ddq


@contextmanager
def loader_messages() -> Iterator[list[str]]:
    """Keep what C++ prints to stderr from the terminal. The list has its lines once the block ends."""
    lines: list[str] = []
    # No pipe would do: once one is full, C++ gives up its stream for good.
    with writing(Path("$TMPDIR")):
        file = tempfile.TemporaryFile()  # noqa: SIM115
    with _STDERR, file, os.fdopen(os.dup(2), "wb") as terminal:
        try:
            os.dup2(file.fileno(), 2)
            yield lines
        finally:
            os.dup2(terminal.fileno(), 2)
            file.seek(0)
            lines += file.read(1 << 16).decode(errors="replace").splitlines()


@dataclass(frozen=True, eq=False)
class Reference:
    """A document, as its format's own loader reads it.

    Attributes:
        loader: The loader's name.
        source: What messages call the document.
        document: Its XML. The search changes it, and it is of no use after a refusal.
        torque: Gives the loader's (samples, n) torques for a document, or raises an `InputError`.
        origins: The file of each element that an include brought in.
        trusted: Tells the settings that cannot be at fault.
        mend: What a refusal advises, for a document that is not the user's to change.
    """

    loader: str
    source: str
    document: Element
    torque: Callable[[Element], Floats]
    origins: Mapping[Element, Path] = field(default_factory=dict)
    trusted: Callable[[Element, str], bool] = lambda element, attribute: False
    mend: str = ""

    def require(self, joints: Sequence[Joint], ours: Floats, whose: str, found: Floats | None = None) -> None:
        """Refuse the document unless the loader gives our torques.

        Args:
            joints: Those of the torques' columns.
            ours: The torques at `probe_states`.
            whose: What a message calls them.
            found: The loader's torques, if it has read the whole file that `document` stands for.

        Raises:
            InputError: With the code `unsupported`, and the place of the setting at fault if one is found.
        """
        found = self.torque(self.document) if found is None else found
        sizes = np.abs(ours).max(axis=0)
        allowed = _TOLERANCE * np.maximum(sizes, _LEAST_SCALE * sizes.max()) + 1e-12

        def excess(torque: Floats) -> Floats:
            """(n,): each joint's largest difference, over what is allowed."""
            return np.nan_to_num(np.abs(torque - ours).max(axis=0) / allowed, nan=1e100, posinf=1e100)

        if excess(found).max() <= 1:
            return
        worst = int(excess(found).argmax())
        amount = f"{np.abs(found - ours)[:, worst].max():.2g} {joints[worst].torque_unit}"
        effect = f"{self.loader}'s torque at '{joints[worst].name}' is {amount} off {whose}"
        culprits = self._culprits(excess)
        if not culprits:
            mend = "Look for what is unusual in that joint and the links that it carries."
            raise InputError(self.source, f"{effect}.", self.mend or mend, "unsupported")
        places = [xml.place(str(self.origins.get(x, self.source)), x) for x, _ in culprits]
        names = [culprits[0][1], *(f"{x[1]} ({at})" for x, at in zip(culprits[1:], places[1:], strict=True))]
        mend = f"Remove or change {'it' if len(names) == 1 else 'them'}."
        raise InputError(
            places[0], f"With {' and '.join(names)}, {effect}.", self.mend or mend, "unsupported"
        )

    def _culprits(self, excess: Callable[[Floats], Floats]) -> list[tuple[Element, str]]:
        """Takes out the kind of setting that helps most, until the torques agree or none helps."""
        deadline, kinds, culprits = time.monotonic() + _SEARCH_SECONDS, self._suspects(), []

        def without(settings: list[Setting]) -> float:
            if time.monotonic() < deadline:
                with _taken_out(settings), suppress(InputError):
                    return float((excess(self.torque(self.document)) - 1).clip(0).sum())
            return np.inf

        def next_kinds(left: float) -> list[list[Setting]]:
            scores = []
            for kind in kinds:
                scores.append(without(kind))
                if not scores[-1]:
                    return [kind]
            # One setting can hide another, so that neither helps alone.
            felt = [kind for kind, score in zip(kinds, scores, strict=True) if score not in (left, np.inf)]
            for first, second in product(felt, kinds):
                if first is not second and not without(first + second):
                    return [first, second]
            return [kinds[int(np.argmin(scores))]] if min(scores) < 0.99 * left else []

        while kinds and 0 < (left := without([])) < np.inf and (found := next_kinds(left)):
            for kind in found:
                element, key = min(kind, key=lambda setting: without([setting]))
                shown = f' {key}="{element.get(key)[:40]}"' if key else "/"
                culprits.append((element, f"<{element.tag}{shown}>"))
                kinds.remove(kind)
                _take_out(kind)
        return culprits

    def _suspects(self) -> list[list[Setting]]:
        kinds: dict[tuple[str, str], list[Setting]] = {}
        for element in self.document.iterdescendants("{*}*"):
            for key in element.attrib or [""] * (not len(element)):
                if key not in _STRUCTURE and not self.trusted(element, key):
                    kinds.setdefault((element.tag, key), []).append((element, key))
        return list(kinds.values())


def _take_out(settings: list[Setting]) -> list[tuple[Element, str, Any]]:
    """Returns what puts them back: an attribute's text, or the comment that holds an element's place."""
    undo = []
    for element, key in settings:
        if key:
            undo.append((element, key, element.attrib.pop(key)))
        else:
            element.getparent().replace(element, holder := etree.Comment())
            undo.append((element, key, holder))
    return undo


@contextmanager
def _taken_out(settings: list[Setting]) -> Iterator[None]:
    undo = _take_out(settings)
    yield
    for element, key, before in undo:
        if key:
            element.set(key, before)
        else:
            before.getparent().replace(before, element)
