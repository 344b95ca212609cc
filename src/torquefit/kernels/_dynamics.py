"""Newton-Euler inverse dynamics, its regressor and the mass matrix, on blocks of samples.

Every innermost loop runs over the samples of one block, at constant offsets into a flat row of
scratch memory. That lets the compiler prove that nothing overlaps, and use vector instructions.
The helpers share this file because Numba's cache notices changes only in a kernel's own file.
"""

import math

import numpy as np

from torquefit.base.arrays import Flags, Floats, Integers
from torquefit.kernels._runtime import inlined, kernel

BLOCK = 64

Vector = tuple[float, float, float]
Matrix = tuple[Vector, Vector, Vector]

# Slots of a body's scratch row, each BLOCK long. Vectors are in the body's own frame.
_SPIN, _SPIN_RATE, _ACCELERATION = 0, 3, 6
_ROTATION, _ORIGIN = 9, 18  # the body's pose in its parent
_ANGULAR, _LINEAR = 21, 24  # a wrench in the torque kernel, a twist in the regressor
_Q, _DQ, _DDQ, _SIN, _COS = 27, 28, 29, 30, 31
_SLOTS = 32
_MASS, _MOMENT, _INERTIA = 32, 33, 36  # the ten further slots of the mass matrix's kernel

# Rows of a joint's geometry. Its rotation is FIXED + sin(q)·SINE + cos(q)·COSINE.
FIXED, SINE, COSINE, PLACE, TURN_AXIS, SLIDE_AXIS, SLIDE_IN_PARENT = 0, 3, 6, 9, 10, 11, 12

# π in two parts, the first short enough that its multiples are exact.
_PI_HIGH, _PI_LOW = 3.1415926534682512, 1.2154201013012384e-10
_SINE_SERIES = tuple((-1.0) ** k / math.factorial(2 * k + 1) for k in range(9, -1, -1))
_COSINE_SERIES = tuple((-1.0) ** k / math.factorial(2 * k) for k in range(10, -1, -1))


@inlined
def _add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inlined
def _scale(a: Vector, k: float) -> Vector:
    return a[0] * k, a[1] * k, a[2] * k


@inlined
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def _times(rows: Matrix, a: Vector) -> Vector:
    return _dot(rows[0], a), _dot(rows[1], a), _dot(rows[2], a)


@inlined
def _transposed_times(rows: Matrix, a: Vector) -> Vector:
    return _add(_add(_scale(rows[0], a[0]), _scale(rows[1], a[1])), _scale(rows[2], a[2]))


@inlined
def _get(body: Floats, slot: int, s: int) -> Vector:
    return body[slot * BLOCK + s], body[(slot + 1) * BLOCK + s], body[(slot + 2) * BLOCK + s]


@inlined
def _put(body: Floats, slot: int, s: int, a: Vector) -> None:
    body[slot * BLOCK + s], body[(slot + 1) * BLOCK + s], body[(slot + 2) * BLOCK + s] = a


@inlined
def _rotation(body: Floats, s: int) -> Matrix:
    return _get(body, _ROTATION, s), _get(body, _ROTATION + 3, s), _get(body, _ROTATION + 6, s)


@inlined
def _row(table: Floats, row: int) -> Vector:
    return table[row, 0], table[row, 1], table[row, 2]


@inlined
def _inertia(link: Floats) -> Matrix:
    return (link[4], link[5], link[7]), (link[5], link[6], link[8]), (link[7], link[8], link[9])


@kernel
def _sine_and_cosine(body: Floats, count: int) -> None:
    """By series on [−π/2, π/2]: the library's functions would cost more than the dynamics."""
    for s in range(min(count, BLOCK)):
        angle = body[_Q * BLOCK + s]
        half_turns = np.floor(angle * (1 / math.pi) + 0.5)
        x = (angle - half_turns * _PI_HIGH) - half_turns * _PI_LOW
        sign = 1.0 - 2.0 * (half_turns - 2.0 * np.floor(half_turns * 0.5))
        square, sine, cosine = x * x, 0.0, 0.0
        for coefficient in _SINE_SERIES:
            sine = sine * square + coefficient
        for coefficient in _COSINE_SERIES:
            cosine = cosine * square + coefficient
        body[_SIN * BLOCK + s] = sign * sine * x
        body[_COS * BLOCK + s] = sign * cosine


@kernel
def _place(body: Floats, geometry: Floats, count: int) -> None:
    for row in range(3):
        fixed, sine, cosine = (
            _row(geometry, FIXED + row),
            _row(geometry, SINE + row),
            _row(geometry, COSINE + row),
        )
        sines, cosines = body[_SIN * BLOCK :], body[_COS * BLOCK :]
        target = body[(_ROTATION + 3 * row) * BLOCK :]
        for s in range(min(count, BLOCK)):
            _put(target, 0, s, _add(_add(fixed, _scale(sine, sines[s])), _scale(cosine, cosines[s])))
    place, slide = _row(geometry, PLACE), _row(geometry, SLIDE_IN_PARENT)
    for s in range(min(count, BLOCK)):
        _put(body, _ORIGIN, s, _add(place, _scale(slide, body[_Q * BLOCK + s])))


@kernel
def _move(body: Floats, parent: Floats, geometry: Floats) -> None:
    turn, slide = _row(geometry, TURN_AXIS), _row(geometry, SLIDE_AXIS)
    for s in range(BLOCK):
        rotation, origin = _rotation(body, s), _get(body, _ORIGIN, s)
        dq, ddq = body[_DQ * BLOCK + s], body[_DDQ * BLOCK + s]
        spin, spin_rate = _get(parent, _SPIN, s), _get(parent, _SPIN_RATE, s)
        swing = _add(_cross(spin_rate, origin), _cross(spin, _cross(spin, origin)))
        acceleration = _transposed_times(rotation, _add(_get(parent, _ACCELERATION, s), swing))
        spin, spin_rate = _transposed_times(rotation, spin), _transposed_times(rotation, spin_rate)
        turning = _scale(turn, dq)
        sliding = _add(_scale(slide, ddq), _cross(spin, _scale(slide, 2.0 * dq)))
        _put(body, _SPIN, s, _add(spin, turning))
        _put(body, _SPIN_RATE, s, _add(_add(spin_rate, _scale(turn, ddq)), _cross(spin, turning)))
        _put(body, _ACCELERATION, s, _add(acceleration, sliding))


@kernel
def _scratch(joints: int, gravity: Floats) -> Floats:
    """One row per body, then the base: index −1, accelerating upward in place of gravity."""
    bodies = np.zeros((joints + 1, _SLOTS * BLOCK))
    for s in range(BLOCK):
        _put(bodies[joints], _ACCELERATION, s, (-gravity[0], -gravity[1], -gravity[2]))
    return bodies


@kernel
def _outward_pass(
    bodies: Floats, parents: Integers, geometry: Floats, q: Floats, dq: Floats, ddq: Floats
) -> None:
    for joint in range(len(parents)):
        body = bodies[joint]
        for s in range(len(q)):
            _put(body, _Q, s, (q[s, joint], dq[s, joint], ddq[s, joint]))
        _sine_and_cosine(body, BLOCK)
        _place(body, geometry[joint], BLOCK)
        _move(body, bodies[parents[joint]], geometry[joint])


@kernel
def _own_wrench(body: Floats, link: Floats) -> None:
    mass, moment = link[0], (link[1], link[2], link[3])
    inertia = _inertia(link)
    for s in range(BLOCK):
        spin, spin_rate = _get(body, _SPIN, s), _get(body, _SPIN_RATE, s)
        acceleration = _get(body, _ACCELERATION, s)
        swing = _add(_cross(spin_rate, moment), _cross(spin, _cross(spin, moment)))
        turning = _add(_times(inertia, spin_rate), _cross(spin, _times(inertia, spin)))
        _put(body, _LINEAR, s, _add(_scale(acceleration, mass), swing))
        _put(body, _ANGULAR, s, _add(turning, _cross(moment, acceleration)))


@kernel
def _pass_wrench_inward(body: Floats, parent: Floats, geometry: Floats, count: int) -> None:
    """Leaves the joint's torque in the slot that held its position."""
    turn, slide = _row(geometry, TURN_AXIS), _row(geometry, SLIDE_AXIS)
    for s in range(min(count, BLOCK)):
        rotation, force, moment = _rotation(body, s), _get(body, _LINEAR, s), _get(body, _ANGULAR, s)
        body[_Q * BLOCK + s] = _dot(turn, moment) + _dot(slide, force)
        force = _times(rotation, force)
        moment = _add(_times(rotation, moment), _cross(_get(body, _ORIGIN, s), force))
        _put(parent, _LINEAR, s, _add(_get(parent, _LINEAR, s), force))
        _put(parent, _ANGULAR, s, _add(_get(parent, _ANGULAR, s), moment))


@kernel
def fill_torque(
    parents: Integers,
    geometry: Floats,
    gravity: Floats,
    links: Floats,
    q: Floats,
    dq: Floats,
    ddq: Floats,
    torque: Floats,
) -> None:
    joints = len(parents)
    bodies = _scratch(joints, gravity)
    for start in range(0, len(q), BLOCK):
        stop = min(start + BLOCK, len(q))
        _outward_pass(bodies, parents, geometry, q[start:stop], dq[start:stop], ddq[start:stop])
        for joint in range(joints):
            _own_wrench(bodies[joint], links[joint])
        block = torque[start:stop]
        for joint in range(joints - 1, -1, -1):
            body = bodies[joint]
            _pass_wrench_inward(body, bodies[parents[joint]], geometry[joint], len(block))
            for s in range(len(block)):
                block[s, joint] = body[_Q * BLOCK + s]


@kernel
def _start_twist(body: Floats, geometry: Floats) -> None:
    turn, slide = _row(geometry, TURN_AXIS), _row(geometry, SLIDE_AXIS)
    for s in range(BLOCK):
        _put(body, _ANGULAR, s, turn)
        _put(body, _LINEAR, s, slide)


@kernel
def _pass_twist_outward(body: Floats, parent: Floats) -> None:
    for s in range(BLOCK):
        rotation, angular = _rotation(body, s), _get(parent, _ANGULAR, s)
        linear = _add(_get(parent, _LINEAR, s), _cross(angular, _get(body, _ORIGIN, s)))
        _put(body, _ANGULAR, s, _transposed_times(rotation, angular))
        _put(body, _LINEAR, s, _transposed_times(rotation, linear))


@kernel
def _link_columns(body: Floats, columns: Floats) -> None:
    """The power of the body's wrench along a joint's twist, per unit of each of its parameters."""
    for s in range(BLOCK):
        u, v = _get(body, _ANGULAR, s), _get(body, _LINEAR, s)
        w, dw, a = _get(body, _SPIN, s), _get(body, _SPIN_RATE, s), _get(body, _ACCELERATION, s)
        columns[s] = _dot(v, a)
        _put(columns, 1, s, _add(_add(_cross(v, dw), _cross(w, _cross(w, v))), _cross(a, u)))
        c = _cross(u, w)
        columns[4 * BLOCK + s] = u[0] * dw[0] + c[0] * w[0]
        columns[5 * BLOCK + s] = u[0] * dw[1] + u[1] * dw[0] + c[0] * w[1] + c[1] * w[0]
        columns[6 * BLOCK + s] = u[1] * dw[1] + c[1] * w[1]
        columns[7 * BLOCK + s] = u[0] * dw[2] + u[2] * dw[0] + c[0] * w[2] + c[2] * w[0]
        columns[8 * BLOCK + s] = u[1] * dw[2] + u[2] * dw[1] + c[1] * w[2] + c[2] * w[1]
        columns[9 * BLOCK + s] = u[2] * dw[2] + c[2] * w[2]


@kernel
def fill_regressor(
    parents: Integers,
    geometry: Floats,
    gravity: Floats,
    carries: Flags,
    q: Floats,
    dq: Floats,
    ddq: Floats,
    regressor: Floats,
) -> None:
    joints = len(parents)
    bodies = _scratch(joints, gravity)
    columns = np.empty(10 * BLOCK)
    for start in range(0, len(q), BLOCK):
        stop = min(start + BLOCK, len(q))
        _outward_pass(bodies, parents, geometry, q[start:stop], dq[start:stop], ddq[start:stop])
        row = 0
        for joint in range(joints):
            _start_twist(bodies[joint], geometry[joint])
            for link in range(joint, joints):
                if not carries[joint, link]:
                    continue
                if link != joint:
                    _pass_twist_outward(bodies[link], bodies[parents[link]])
                _link_columns(bodies[link], columns)
                for k in range(10):
                    source, target = columns[k * BLOCK :], regressor[row + k, start:stop]
                    for s in range(len(target)):
                        target[s] = source[s]
                row += 10


@inlined
def _composite(body: Floats, s: int) -> tuple[float, Vector, Matrix]:
    """The mass, first moment and inertia of a body with all that it carries."""
    (xx, xy, yy), (xz, yz, zz) = _get(body, _INERTIA, s), _get(body, _INERTIA + 3, s)
    return body[_MASS * BLOCK + s], _get(body, _MOMENT, s), ((xx, xy, xz), (xy, yy, yz), (xz, yz, zz))


@kernel
def _add_to_parent(body: Floats, parent: Floats, count: int) -> None:
    """Adds a body's composite to its parent's, by the parallel axis theorem."""
    for s in range(min(count, BLOCK)):
        (mass, moment, inertia), rotation, r = _composite(body, s), _rotation(body, s), _get(body, _ORIGIN, s)
        c = _times(rotation, moment)
        h = _add(c, _scale(r, mass))
        x = _times(rotation, _times(inertia, rotation[0]))
        y = _times(rotation, _times(inertia, rotation[1]))
        z = _times(rotation, _times(inertia, rotation[2]))
        away = _dot(r, _add(c, h))
        first = (
            x[0] - r[0] * (c[0] + h[0]) + away,
            y[0] - r[1] * c[0] - h[1] * r[0],
            y[1] - r[1] * (c[1] + h[1]) + away,
        )
        second = (
            z[0] - r[2] * c[0] - h[2] * r[0],
            z[1] - r[2] * c[1] - h[2] * r[1],
            z[2] - r[2] * (c[2] + h[2]) + away,
        )
        parent[_MASS * BLOCK + s] += mass
        _put(parent, _MOMENT, s, _add(_get(parent, _MOMENT, s), h))
        _put(parent, _INERTIA, s, _add(_get(parent, _INERTIA, s), first))
        _put(parent, _INERTIA + 3, s, _add(_get(parent, _INERTIA + 3, s), second))


@kernel
def _unit_wrench(body: Floats, geometry: Floats, count: int) -> None:
    """What the composite needs for a unit acceleration of its joint."""
    turn, slide = _row(geometry, TURN_AXIS), _row(geometry, SLIDE_AXIS)
    for s in range(min(count, BLOCK)):
        mass, moment, inertia = _composite(body, s)
        _put(body, _LINEAR, s, _add(_scale(slide, mass), _cross(turn, moment)))
        _put(body, _ANGULAR, s, _add(_times(inertia, turn), _cross(moment, slide)))


@kernel
def fill_mass_matrix(parents: Integers, geometry: Floats, links: Floats, q: Floats, matrices: Floats) -> None:
    """The composite rigid body algorithm (Featherstone 2008, section 6.2). `matrices` starts as zeros."""
    joints = len(parents)
    bodies = np.zeros((joints + 1, (_MASS + 10) * BLOCK))
    for start in range(0, len(q), BLOCK):
        block = matrices[start : start + BLOCK]
        for joint in range(joints):
            body = bodies[joint]
            for s in range(len(block)):
                body[_Q * BLOCK + s] = q[start + s, joint]
            _sine_and_cosine(body, len(block))
            _place(body, geometry[joint], len(block))
            for k in range(10):
                body[(_MASS + k) * BLOCK :][: len(block)] = links[joint, k]
        for joint in range(joints - 1, -1, -1):
            _unit_wrench(bodies[joint], geometry[joint], len(block))
            _add_to_parent(bodies[joint], bodies[parents[joint]], len(block))
            above = joint
            while above >= 0:
                body, parent = bodies[above], bodies[parents[above]]
                for k in range(6):
                    parent[(_ANGULAR + k) * BLOCK :][: len(block)] = 0.0
                _pass_wrench_inward(body, parent, geometry[above], len(block))
                for s in range(len(block)):
                    block[s, joint, above] = block[s, above, joint] = body[_Q * BLOCK + s]
                above = parents[above]
