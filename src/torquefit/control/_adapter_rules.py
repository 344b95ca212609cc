"""The adapter, as functions of explicit state. `Adapter` and the C export both trace them.

`sense` filters each tick's row. A few times in a cycle of the model's band, it says that `learn` is to run.
`step` gives the feed-forward. Every vector of state is zero at the start.
"""

import math
from typing import Any

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen import Shape
from torquefit.control._changes import PAYLOAD, Changes
from torquefit.control._reader import Query, Reader, Reading, Routine
from torquefit.control._ticks import Values, despiked, low_pass
from torquefit.control._tool import Tool
from torquefit.control._tracker import ChangeTracker, Explanations, Posteriors
from torquefit.identify import INDEPENDENT_PER_CYCLE, MOVING
from torquefit.model import Fitted, Parts, StateLayout

_UPDATES_PER_CYCLE = 8
_MOVES = 3 * MOVING  # above the noise of a velocity at rest
_SUDDEN = 4.0  # standard deviations of error, at a joint or along the payload's mass, that show a jump
_STATE_SPIKE = (0.5, 2.0, 300.0)  # a jump in q, dq or ddq that no arm makes within a tick
_TORQUE_SPIKE = 5.0  # times a joint's RMS
_ONGOING = 1.0  # s; jumps that follow closer are one change, such as a load that comes on gradually
_NOISE_MEMORY = 3.0  # seconds of motion
_LAYER_WIDTH = 3.0  # times a joint's error


class AdapterRules:
    """Estimates a payload, friction and offsets (`values`), and changes to a network's last `layer`."""

    def __init__(self, fitted: Fitted, tool: Tool, sensor: Tool) -> None:
        self.changes, self.reader, self._sensor = Changes(fitted, tool), Reader(fitted.dynamics, tool), sensor
        self._tracker, self._coupling = ChangeTracker(self.changes), fitted.arm.coupling
        self._band, count = fitted.smoothing.band, len(fitted.arm.names)
        self._interval = (1 - 1e-9) / (_UPDATES_PER_CYCLE * self._band)
        size, width = len(self.changes.widths), self.reader.width
        self._spike = np.vstack(
            [np.outer(_STATE_SPIKE, np.ones(count)), _TORQUE_SPIKE * self.changes.torque_size]
        )
        self._layer_widths = self.changes.noise[:, None] * _LAYER_WIDTH / math.sqrt(width)

        # Each of the last three passes two filters in series.
        self._motion = StateLayout(
            dict.fromkeys(("started", "waited", "span"), ())
            | dict.fromkeys(("acceleration", "speed"), (count,))
            | {"recent": (2, 4, count)}
            | {"table": (2, count, size + 1), "features": (2, width), "errors": (2, 2, count)}
        )
        self._beliefs = StateLayout(
            dict.fromkeys(("updates", "since jump"), ())
            | {"variance": (count,), "bias": (count + 1,), "errors": (_UPDATES_PER_CYCLE // 2, count)}
            | {**self._tracker.shapes, "layer covariance": (count, width, width)}
        )
        self.estimates: dict[str, Shape] = {"values": (size,), "layer": (count, width)}
        own: dict[str, Shape] = {**self.estimates, "memory": (self._motion.size,)}
        self.learning_inputs = own | {"beliefs": (self._beliefs.size,), "seconds": ()}
        state: dict[str, Shape] = dict.fromkeys(("q", "dq", "ddq"), (count,))
        measured = state | {"torque": (count,), "wrench": (6,)}
        self.sense = Routine(own | measured | {"dt": ()}, tuple(measured), self._ask, self._sense)
        self.step = Routine(self.estimates | state | {"dt": ()}, tuple(state), self._plan, self._step)

    def reported(self, values: Floats) -> dict[str, Floats]:
        """Return the estimates as users get them."""
        changes = self.changes
        return {
            "inertial_parameters": values[PAYLOAD],
            "dry_friction": changes.base_dry + values[changes.dry],
            "viscous_friction": changes.base_viscous + values[changes.viscous],
        }

    def adapted(self, given: Values, dq: Floats, reading: Reading, parts: Parts) -> tuple[Floats, Floats]:
        """Return the physical torque and the network's, under the `estimates` in `given`."""
        columns = self.changes.columns(reading.regressor, reading.dry, dq)
        change = columns @ (given["values"] * self.changes.included(parts))
        return reading.physical + change, reading.residual + given["layer"] @ reading.features

    def payload_weight(self, values: Floats, q: Floats) -> Floats:
        """Return the torque that holds the payload still. A robot that adds gravity knows nothing of it."""
        return self.changes.tool.traced_regressor(q, *np.zeros((2, len(q)))) @ values[PAYLOAD]

    def _plan(self, given: Values) -> Query:
        return Query.planned(given["q"], given["dq"], given["ddq"], given["dt"])

    def _step(self, given: Values, reading: Reading, parts: Parts) -> dict[str, Any]:
        torque = np.add(*self.adapted(given, given["dq"], reading, parts))
        finite = np.all(np.isfinite(torque))
        return {"torque": np.where(finite, torque, 0.0), "failed": ~finite}

    def _row(self, given: Values) -> tuple[Query, Floats, Floats]:
        """The query, the torque without what the force sensor measures, and the rows for the next median."""
        old, dt = self._motion.unpack(given["memory"]), given["dt"]
        torque = given["torque"] + self._sensor.torque_of(given["q"][None], given["wrench"][None])[0]
        row = np.stack([given["q"], given["dq"], given["ddq"], torque])
        (q, dq, ddq, torque), recent = despiked(old["recent"], old["started"], row, self._spike)
        smooth = low_pass(old["acceleration"], ddq, 2 * self._band, dt)
        return Query(q, dq, ddq, smooth, dt, old["started"]), torque, recent

    def _ask(self, given: Values) -> Query:
        return self._row(given)[0]

    def _sense(self, given: Values, reading: Reading, parts: Parts) -> dict[str, Any]:
        """Its `errors` are the fitted model's, and the adapted one's before it saw each row."""
        old, (query, torque, recent) = self._motion.unpack(given["memory"]), self._row(given)
        columns = self.changes.columns(reading.regressor, reading.dry, query.dq)
        left = torque - reading.torque
        adapted = columns @ given["values"] + given["layer"] @ reading.features
        waited = old["waited"] + query.dt
        due = waited >= self._interval
        new: dict[str, Any] = {
            "started": 1.0,
            "waited": np.where(due, 0.0, waited),
            "span": np.minimum(waited, 4 * self._interval),
            "acceleration": query.smooth,
            "speed": low_pass(old["speed"], self._coupling @ query.dq, self._band, query.dt),
            "recent": recent,
        }
        table, errors = np.concatenate([columns, left[:, None]], axis=1), np.stack([left, left - adapted])
        for name, signal in (("table", table), ("features", reading.features), ("errors", errors)):
            once = low_pass(old[name][0], signal, self._band, query.dt)
            new[name] = np.stack([once, low_pass(old[name][1], once, self._band, query.dt)])
        # What a broken network gave must not reach the estimates.
        finite = np.all(np.isfinite(new["errors"]))
        return {
            "memory": np.where(finite, self._motion.pack(new), 0.0),
            "errors": new["errors"][1],
            "due": due & finite,
            "teaches": due & finite & np.any(self._moving(new["speed"])),
        }

    def _moving(self, speed: Floats) -> Any:
        """Which joints have all their motors turning. At rest, a torque may lie anywhere within friction."""
        return (np.abs(speed) <= _MOVES) @ (self._coupling != 0) == 0

    def learn(self, memory: Floats, beliefs: Floats, seconds: Floats, **estimates: Floats) -> Values:
        """Return all its inputs after an update, but the `seconds` over which it forgets."""
        motion, old, tracker = self._motion.unpack(memory), self._recalled(beliefs), self._tracker
        accounts = Explanations(*(old[name] for name in Explanations._fields))
        span, moving, features = motion["span"], self._moving(motion["speed"]), motion["features"][1]
        columns, target = motion["table"][1, :, :-1], motion["table"][1, :, -1]
        physical, scaled = target - estimates["layer"] @ features, columns * self.changes.widths
        precision = moving / old["variance"]
        roots, ageing = np.sqrt(precision * span * INDEPENDENT_PER_CYCLE * self._band), span / seconds
        rows = (scaled * roots[:, None])[:, None], (physical * roots)[:, None]
        after = accounts.posteriors.updated(*rows, ageing[None], old["updates"])

        # What even the likeliest explanation cannot take up. A row that shows a jump is not learned.
        errors, mass = physical - scaled @ accounts.likeliest(after.mean), columns[:, 0]
        along = mass * precision @ errors / np.sqrt(mass * mass @ precision + 1e-30)
        scores = np.concatenate([errors * np.sqrt(precision), along[None]])
        bias = scores + (old["bias"] - scores) * np.exp(-2 * self._band * span)
        misfit, since = np.max(np.abs(bias)), old["since jump"] + span
        jumped, ongoing = misfit > _SUDDEN, since < _ONGOING
        abrupt = ongoing | (np.max(np.abs(scores)) > 1.5 * _SUDDEN)
        restarted = tracker.restarted(accounts, abrupt, ongoing)
        judged = tracker.judged(accounts, after, misfit < _SUDDEN / 2)
        values = np.where(jumped, estimates["values"], tracker.bounded(judged, estimates["values"]))

        # Live accelerations are noisier than a fit's. Only what changes within half a cycle is noise,
        # or a load that comes on slowly would pass for it. One large error counts as a moderate one.
        settled = moving * (~jumped & (since >= 1 / self._band))
        unforeseen = physical - scaled @ accounts.likeliest(accounts.mean)
        earlier = np.where(old["updates"], old["errors"], unforeseen)
        seen = np.minimum(np.square(unforeseen - earlier[0]) / 2, 9 * old["variance"])
        variance = old["variance"] + settled * (seen - old["variance"]) * span / _NOISE_MEMORY
        # An error that crept up is one that no explanation has a column for, so it is noise too.
        variance = np.maximum(variance, self.changes.noise**2) * np.where(jumped & ~abrupt, _SUDDEN**2, 1.0)

        # The network gets only what the payload and the friction leave over.
        widths, roots = self._layer_widths, roots * settled
        layer = Posteriors(estimates["layer"] / widths, old["layer covariance"], np.zeros(len(widths)))
        rows = (roots[:, None] * widths * features)[None], (roots * (target - columns @ values))[None]
        layer = layer.updated(*rows, ageing * settled, old["updates"])

        new = {x: np.where(jumped, a, b) for x, a, b in zip(judged._fields, restarted, judged, strict=True)}
        new |= {
            "updates": old["updates"] + 1,
            "since jump": np.where(jumped, 0.0, since),
            "variance": variance,
            "bias": np.where(jumped, 0.0, bias),
            "errors": np.concatenate([earlier[1:], unforeseen[None]]),
            "layer covariance": layer.covariance,
        }
        # Started anew, the filters hold no mixture of the arm before and after the change.
        motion |= {name: np.where(jumped, 0.0, motion[name]) for name in ("table", "features")}
        return {
            "memory": self._motion.pack(motion),
            "beliefs": self._beliefs.pack(new),
            "values": values,
            "layer": layer.mean * widths,
        }

    def _recalled(self, beliefs: Floats) -> dict[str, Floats]:
        """What the updates so far have left, or before the first the prior."""
        old = self._beliefs.unpack(beliefs)
        first: dict[str, Any] = {"since jump": math.inf, "variance": self.changes.noise**2}
        first |= {"layer covariance": np.eye(self.reader.width), **self._tracker.first._asdict()}
        return old | {name: np.where(old["updates"], old[name], x) for name, x in first.items()}
