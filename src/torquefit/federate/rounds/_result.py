"""A finished training, for the terminal, the report and `summary.json`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from torquefit.base.files import write_files
from torquefit.base.tables import aligned
from torquefit.federate.rounds._messages import Evaluation
from torquefit.federate.rounds._state import CHECKPOINT, CoordinatorState
from torquefit.model import Fitted, NetworkResults, encode, error_table
from torquefit.report import as_json, render_rounds, summary_data
from torquefit.residual.neural import squared_error

OUTPUTS = ("model.tfit", "report.html", "summary.json")


@dataclass(frozen=True, eq=False)
class FederatedResult:
    """The model with its network, and how the training went. What it writes holds no box and no pose."""

    fitted: Fitted
    state: CoordinatorState
    evaluations: dict[str, Evaluation]

    @property
    def network(self) -> NetworkResults:
        """Each joint's gain and errors."""
        assert self.fitted.results.network
        return self.fitted.results.network

    def error(self, names: Iterable[str]) -> float:
        """Return the error on these sites' held-out motion over the physical model's, as a geometric mean."""
        evaluations = [self.evaluations[name] for name in names]
        gain = np.array([own.gain for own in self.network.joints])
        left = squared_error(np.sum([own.products for own in evaluations], axis=0), gain)
        physical = np.sum([own.physical for own in evaluations], axis=0)
        return float(np.exp(np.mean(np.log((left + 1e-100) / (physical + 1e-100))) / 2))

    def verdict(self) -> str:
        """Return two sentences: what the network gained, and what the training took."""
        ratio, sent = self.error(self.evaluations), (self.state.to_sites + self.state.from_sites) / 1e6
        what = "the GRU alone has" if self.state.settings.network == "gru" else "the network leaves"
        said = f"On the sites' held-out motion, {what} {ratio:.2f} times the merged model's error."
        if not any(own.gain for own in self.network.joints):
            said = "The network did not clearly help on the sites' held-out motion: the merged model is kept."
        return f"{said} Training took {len(self.state.rounds)} rounds and {sent:.3g} MB of messages."

    def sites(self) -> list[dict[str, Any]]:
        """Return each site's name, seconds of training motion, rounds, mean weight and `error`."""
        assert self.fitted.dynamics.network
        rounds, tick = self.state.rounds, self.fitted.dynamics.network.design.tick
        return [
            {
                "name": name,
                "seconds": site.ticks * tick,
                "rounds": sum(name in past.weights for past in rounds),
                "weight": sum(past.weights.get(name, 0.0) for past in rounds) / len(rounds),
                "error": self.error([name]) if name in self.evaluations else None,
            }
            for name, site in sorted(self.state.sites.items())
        ]

    def table(self) -> list[list[str]]:
        """Return `sites` as rows of text, under a header."""
        table = [["site", "learned from, s", "rounds", "weight", "error"]]
        for own in self.sites():
            error = "not judged" if own["error"] is None else f"{own['error']:.2f}"
            table.append(
                [own["name"], f"{own['seconds']:.0f}", str(own["rounds"]), f"{own['weight']:.1%}", error]
            )
        return table

    def text(self) -> str:
        """Return what the commands print."""
        test = self.fitted.results.test
        tested = [test.verdict(), error_table(test)] if test else []
        return "\n\n".join([self.verdict(), aligned(self.table()), self.network.text(), *tested])

    def data(self) -> dict[str, Any]:
        """Return what `summary.json` has under `federation`."""
        state = self.state
        return {
            "verdict": self.verdict(),
            "error": self.error(self.evaluations),
            "settings": msgspec.to_builtins(state.settings),
            "bytes": {"to_sites": state.to_sites, "from_sites": state.from_sites},
            "sites": self.sites(),
            "rounds": msgspec.to_builtins(state.rounds),
        }

    def write(self, folder: Path, inputs: Iterable[Path]) -> None:
        """Write `OUTPUTS` into `folder`, over none of `inputs`, and remove the checkpoint."""
        data = self.data()
        page = render_rounds(self.fitted, data, self.table())
        contents = encode(self.fitted), page, as_json(summary_data(self.fitted) | {"federation": data})
        write_files({folder / name: content for name, content in zip(OUTPUTS, contents, strict=True)}, inputs)
        (folder / CHECKPOINT).unlink(missing_ok=True)
