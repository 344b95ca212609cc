"""Which shapes must stay apart, and by how much."""

from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from torquefit.base.arrays import Flags, Floats
from torquefit.base.errors import InputError, suggest
from torquefit.excitation._distances import Distances
from torquefit.excitation._shapes import FLOOR, Shape, Shapes, upward
from torquefit.robot import Arm

_AT_JOINT = 0.02  # m


@dataclass(frozen=True, eq=False)
class Pairs:
    names: list[tuple[str, str]]
    clearance: Floats  # (pairs,), m
    distances: Distances
    notices: list[str]

    def clear(self, q: Floats) -> Flags:
        """(samples,): whether every pair keeps its clearance."""
        return np.all(self.distances.measure(q, self.clearance) >= self.clearance[:, None], axis=0)


def find_pairs(arm: Arm, shapes: Shapes, poses: Floats) -> Pairs:
    """`poses` are random ones, which show the links that are built close together."""
    workspace, place = arm.setup.workspace, f"{arm.setup_source}, [workspace]"
    if workspace.clearance < 0:
        raise InputError(place, f"The clearance is {workspace.clearance:g}.", "Give zero or more metres.")
    known = dict.fromkeys([*arm.frames, *(s.name for s in (*shapes.links, *shapes.obstacles)), FLOOR])
    for name in (name for pair in workspace.ignore for name in pair if name not in known):
        raise InputError(f"{place} ignore", f"'{name}' is not a link or a box.", suggest(name, known))
    ignored = {frozenset(pair) for pair in workspace.ignore}
    own, outer = (
        [(a, b) for a, b in pairs if a.body != b.body and {a.name, b.name} not in ignored]
        for pairs in (combinations(shapes.links, 2), _outer_pairs(arm, shapes))
    )

    gaps = Distances(arm.tree, own).measure(poses, np.full(len(own), 2 * max(workspace.clearance, _AT_JOINT)))
    neighbours = {frozenset(ends) for ends in enumerate(arm.tree.parents.tolist())}
    clearances, overlapping = dict.fromkeys(outer, workspace.clearance), set()
    for (a, b), usual, widest in zip(own, np.median(gaps, axis=1), gaps.max(axis=1), strict=True):
        if {a.body, b.body} in neighbours and usual <= _AT_JOINT:
            continue  # They meet at their joint, whose limits must keep them apart.
        if widest > 0:
            clearances[a, b] = np.clip(usual / 2, 0, workspace.clearance)
        else:
            overlapping.add(f"{a.name} and {b.name}")
    notice = f"These overlap in every pose, so they were NOT checked: {'; '.join(sorted(overlapping))}."
    return Pairs(
        names=[(a.name, b.name) for a, b in clearances],
        clearance=np.array(list(clearances.values()), dtype=float),
        distances=Distances(arm.tree, list(clearances)),
        notices=[notice] if overlapping else [],
    )


def _outer_pairs(arm: Arm, shapes: Shapes) -> list[tuple[Shape, Shape]]:
    """A body whose height never changes, such as a turret's, may stand as near the floor as it does."""
    tree = arm.tree
    frames = tree.poses(np.zeros((1, len(arm.names))))[:-1, 0, :3, :3]
    tilt = np.abs((frames @ tree.axes[..., None])[..., 0] @ upward(arm))
    lifts = np.where(tree.slides, tilt > 1e-3, tilt < 1 - 1e-6)
    rises = lifts @ tree.carries
    floor = shapes.obstacles[-1] if shapes.floor is not None else None
    pairs = product([*shapes.links, *shapes.rods], shapes.obstacles)
    return [(a, b) for a, b in pairs if b is not floor or rises[a.body]]
