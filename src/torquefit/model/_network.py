"""The forward pass of a residual network. Every prediction and every export runs this code.

A perceptron sees the present inputs and a memory of the past ones. The memory advances on a clock of
its own, from inputs interpolated to its ticks, and is read one tick late, interpolated again. So the
output is continuous, and the same at any sample rate.

Arrays that differ between the ensemble's members have the members on their first axis.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from torquefit.base.arrays import Floats
from torquefit.codegen import Shape, repeat
from torquefit.model._channels import Channels
from torquefit.model._network_cores import CORES
from torquefit.model._network_design import WINDOW, Design

MEMORY_SECONDS = 0.5  # what the bank remembers; the residual fades in over it, and a longer gap restarts it


def motion_inputs(q: Floats, dq: Floats, ddq: Floats) -> Floats:
    """(samples, 4n): the first half of the inputs, which is all that a planned motion gives."""
    return np.concatenate([np.sin(q), np.cos(q), dq, ddq], axis=1)


def network_inputs(joints: Channels) -> Floats:
    """(samples, 8n), not yet scaled."""
    motion = motion_inputs(joints.position, joints.velocity, joints.acceleration)
    friction = np.tanh(joints.velocity / 0.05), joints.slip(0.001), joints.slip(0.01)
    return np.concatenate([motion, joints.load, *friction], axis=1)


class NetworkState(NamedTuple):
    """What a network keeps between steps."""

    age: Floats  # (1, 1), seconds since the start
    fed: Floats  # (1, fed), what the last step fed to the memory
    earlier: Floats  # (members, 1, context), the context before the last tick
    memory: Floats  # (members, 1, memory); it starts with the context, and that with the bank

    @classmethod
    def shapes(cls, design: Design) -> dict[str, Shape]:
        own = (1, 1), (1, design.fed), (design.members, 1, design.context), (design.members, 1, design.memory)
        return dict(zip(cls._fields, own, strict=True))


@dataclass(frozen=True, eq=False)
class Network:
    design: Design
    arrays: dict[str, Floats]  # as `Design.shapes` lists them

    def scaled(self, joints: Channels, ahead: tuple[Floats, Floats, Floats] | None = None) -> Floats:
        """(samples, fed): the scaled inputs, then those of the planned motion if the core looks ahead."""
        mean, scale, half = self.arrays["input_mean"], self.arrays["input_scale"], self.design.inputs // 2
        x = (network_inputs(joints) - mean) / scale
        if ahead is None:
            return x
        return np.concatenate([x, (motion_inputs(*ahead) - mean[:half]) / scale[:half]], axis=1)

    def step(
        self, past: NetworkState, fed: Floats, elapsed: Floats
    ) -> tuple[Floats, Floats, Floats, NetworkState]:
        """One sample's residual, its uncertainty, and the first member's last layer, faded likewise.

        `elapsed` is infinite at the first sample.
        """
        tick, width = self.design.tick, self.design.context
        restart, start = elapsed > MEMORY_SECONDS, self.start(fed)
        age = np.where(restart, 0.0, past.age + elapsed)
        done, due = np.floor(past.age / tick), np.floor(age / tick)

        def one_tick(count: Floats, earlier: Floats, memory: Floats) -> tuple[Floats, ...]:
            share = ((count + 1) * tick - past.age) / elapsed
            return count + 1, memory[..., :width], self.advance(memory, past.fed + share * (fed - past.fed))

        earlier = np.where(restart, start[..., :width], past.earlier)
        memory = np.where(restart, start, past.memory)
        _, earlier, memory = repeat(due - done, one_tick, done, earlier, memory)
        context = earlier + (age / tick - due) * (memory[..., :width] - earlier)
        features = self.features(fed, context)[0] * gate(
            self.distance(fed, context), self.arrays["reach"], age
        )
        return *self.respond(fed, context, age), features, NetworkState(age, fed, earlier, memory)

    def start(self, fed: Floats) -> Floats:
        """The memory at the first sample: the bank as if the inputs had always been so, the core at zero."""
        design = self.design
        # One that stands alone must answer at once, so its windows too are as if that had been so.
        windows = [fed[:, : design.inputs // 2]] * (2 * WINDOW * design.alone)
        rest = np.zeros((1, (design.context if design.alone else design.memory) - 2 * design.joints))
        memory = np.concatenate([banked(fed, design.joints), rest, *windows], axis=1)
        memory = memory + np.zeros((design.members, 1, 1))
        return self.advance(memory, fed) if design.alone else memory

    def advance(self, memory: Floats, fed: Floats) -> Floats:
        """One tick. The bank holds the recent speeds and loads, each as a Legendre series."""
        design, members = self.design, self.design.members
        bank = memory[..., : design.bank].reshape(members, design.order, -1)
        bank = self.arrays["bank_transition"] @ bank + self.arrays["bank_inflow"] * banked(fed, design.joints)
        core = CORES[design.architecture](design, self.arrays, memory[..., design.bank :], fed)
        return np.concatenate([bank.reshape(members, 1, -1), *core], axis=2)

    def features(self, fed: Floats, context: Floats) -> Floats:
        """(members, samples, width): the last hidden layer."""
        a, x = self.arrays, fed[:, : self.design.inputs]
        first = np.tanh(x @ a["input_weights"] + context @ a["context_weights"] + a["first_bias"])
        return np.tanh(first @ a["second_weights"] + a["second_bias"])

    def respond(self, fed: Floats, context: Floats, age: Floats) -> tuple[Floats, Floats]:
        """(samples, n) twice: the residual, and the half-width of the 90% band round the whole torque."""
        a = self.arrays
        members = self.features(fed, context) @ a["output_weights"] + a["output_bias"]
        mean = np.mean(members, axis=0)
        spread, distance = np.mean(np.square(members - mean), axis=0), self.distance(fed, context)
        opening = gate(distance, a["reach"], age + MEMORY_SECONDS if self.design.alone else age)
        return a["gain"] * opening * mean, half_width(a["band"], a["reach"], spread, distance, opening)

    def distance(self, fed: Floats, context: Floats) -> Floats:
        """(samples, 1): from the nearest landmark of the training motion. Every member has the same bank."""
        seen = np.concatenate([fed[:, : self.design.inputs], context[0][:, : self.design.bank]], axis=1)
        return nearest(seen * self.arrays["focus"], self.arrays["landmarks"])


def banked(fed: Floats, joints: int) -> Floats:
    """(samples, 2n): the speeds and the loads, which the bank remembers."""
    return np.concatenate([fed[:, 2 * joints : 3 * joints], fed[:, 4 * joints : 5 * joints]], axis=1)


def gate(distance: Floats, reach: Floats, age: Floats) -> Floats:
    """One near the training motion, and zero far from it or while the memory is empty."""
    near, far = reach
    return np.clip((far - distance) / (far - near), 0.0, 1.0) * np.minimum(age / MEMORY_SECONDS, 1.0)


def half_width(band: Floats, reach: Floats, spread: Floats, distance: Floats, opening: Floats) -> Floats:
    """Beyond the distances at which it was calibrated, it also grows as their square."""
    floor, by_spread, by_distance, by_closing = band
    square = floor + by_spread * spread + by_distance * np.square(distance) + by_closing * (1 - opening)
    return np.sqrt(square) * np.square(np.maximum(distance / reach[0], 1.0))


def nearest(points: Floats, landmarks: Floats) -> Floats:
    """(points, 1): the distance to the nearest landmark."""
    others = np.min(points @ (-2 * landmarks.T) + np.sum(landmarks**2, axis=1), axis=1, keepdims=True)
    return np.sqrt(np.maximum(np.sum(np.square(points), axis=1, keepdims=True) + others, 0.0))
