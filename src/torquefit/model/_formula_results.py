"""What the search for formulas found, as the plain data that the model file and `summary.json` hold."""

import textwrap
from typing import Literal

import msgspec

_LEGEND = (
    "Angles are in rad, lengths in m and time in s. load is the rigid-body torque, and z the friction "
    "state, between −1 and 1. A share is the term's RMS about its mean, over the RMS of the joint's torque."
)


class FoundTerm(msgspec.Struct, frozen=True):
    name: str  # in physics; empty if it has none
    factor: str  # what the coefficient multiplies
    coefficient: float
    low: float  # the 95% interval
    high: float
    unit: str
    share: float  # of the joint's torque, by RMS
    found_by: Literal["sparse regression", "symbolic regression"]


class Equation(msgspec.Struct, frozen=True):
    """What is added to one joint's torque."""

    joint: str
    unit: str
    text: str
    sympy: str
    latex: str
    terms: list[FoundTerm]
    limits: dict[str, tuple[float, float]]  # beyond these, a signal is held


class FrontPoint(msgspec.Struct, frozen=True):
    factor: str
    size: int
    error: float  # on held-out motion, relative to that without it
    picked: bool  # the smallest within noise of the best
    kept: bool


class Coupling(msgspec.Struct, frozen=True):
    shared: list[list[str]]  # the joints of each shared motor
    setup: str  # the lines of a setup file that say so

    def sentence(self) -> str:
        groups = dict.fromkeys(" and ".join(joints) for joints in self.shared)
        return " ".join(f"{joints} share a motor." for joints in groups) + (
            " The model uses that. To use it in every fit, add to your setup file:"
        )


class FormulaResults(msgspec.Struct, frozen=True):
    equations: list[Equation]
    fronts: dict[str, list[FrontPoint]]  # by joint
    coupling: Coupling | None

    @property
    def legend(self) -> str:
        return _LEGEND

    def headline(self) -> str:
        count = sum(len(equation.terms) for equation in self.equations)
        if not count:
            return "No formula held on unseen motion, so none was added."
        terms = "1 term holds" if count == 1 else f"{count} terms hold"
        return f"Beyond the physical model, {terms} on unseen motion."

    def text(self) -> str:
        """For the terminal."""
        blocks = (
            [f"{textwrap.fill(self.coupling.sentence(), 100)}\n\n{self.coupling.setup}"]
            if self.coupling
            else []
        )
        blocks.append(self.headline())
        for equation in self.equations:
            lines = [f"Δτ[{equation.joint}] in {equation.unit} ="]
            products = [
                f"{'−' if t.coefficient < 0 else '+'} {abs(t.coefficient):.3g}·{t.factor}"
                for t in equation.terms
            ]
            width = min(60, max(map(len, products)))
            for product, term in zip(products, equation.terms, strict=True):
                lines.append(f"  {product:{width}}  {term.share:5.1%}  {term.name}".rstrip())
            blocks.append("\n".join(lines))
        return "\n\n".join(blocks + [textwrap.fill(_LEGEND, 100)] * bool(self.equations))
