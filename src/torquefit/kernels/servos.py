"""Position servos in closed loop: one joint under many settings at once, and the whole arm.

Both take the same step. Like MuJoCo's, it is explicit in the gain and implicit in the damping. Dry friction,
backlash and end stops are solved exactly for each joint's next velocity.

One joint is played in single precision, which is twice as fast, and the whole arm in double.
"""

import math
from typing import cast

import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.kernels._dynamics import fill_mass_matrix, fill_torque
from torquefit.kernels._runtime import inlined, kernel

STEP = 0.002  # s, which is MuJoCo's default too
REFRESH = 4  # steps for which the rigid body's inertia and bias are held, at their middle
CYCLE = 4 * REFRESH  # steps for which an impedance's Jacobians are held; they need less care
HISTORY = 252  # steps of commands before a rollout's start, which bound the delay
LANES = 16
UNLIMITED = 1e12

# A servo's settings, in this order. Each is a row of LANES values in the scratch memory.
SETTINGS = (
    *("gain", "damping", "armature", "friction", "delay", "offset", "torque_limit"),
    *("load_friction", "drive_friction", "stiction", "stiction_speed", "backlash", "deadband"),
    *("speed_limit", "acceleration_limit", "command_lag", "integral_gain", "feedforward", "derivative_gain"),
)
_GAIN, _DAMPING, _ARMATURE, _FRICTION, _DELAY, _OFFSET, _TORQUE_LIMIT = range(7)
_LOAD_FRICTION, _DRIVE_FRICTION, _STICTION, _STICTION_SPEED, _BACKLASH, _DEADBAND = range(7, 13)
_SPEED_LIMIT, _ACCELERATION_LIMIT, _COMMAND_LAG, _INTEGRAL_GAIN, _FEEDFORWARD, _DERIVATIVE_GAIN = range(
    13, 19
)
# Its state follows. The gap is the link's position less the motor's.
_Q, _DQ, _MOTOR_SPEED, _GAP, _LAGGED, _TARGET, _TARGET_SPEED, _INTEGRAL = range(19, 27)
# And then what one stage of a step leaves for the next.
_SLIP, _MOMENTUM, _HOLDS, _ROTOR, _FREE, _SMOOTHING, _STICTION_RATE = range(27, 34)
_BIAS, _WEIGHT, _PUSH, _CHANGE, _OWN, _COMMAND, _SLOTS = range(34, 41)

# Columns of what the rest of the arm does to one joint, along the logged motion.
LOGGED, INERTIA, GRAVITY, GRAVITY_SLOPE, CORIOLIS, REACTION = range(6)
_single = cast(type[float], np.float32)
# A plain number would widen a whole expression to double precision. These take that of the other operand.
_ZERO, _HALF, _ONE, _DT, _RATE = map(_single, (0, 0.5, 1, STEP, 1 / STEP))
_AHEAD = 64  # steps for which the delayed commands are looked up at once
_MOST_SWEEPS, _SETTLED = 60, 2e-4  # rad/s; what is left over is made up for in the next step


@inlined
def _clip(x: float, low: float, high: float) -> float:
    x = x if x > low else low
    return x if x < high else high


@inlined
def _beyond(x: float, width: float) -> float:
    return x - _clip(x, -width, width)


@inlined
def _is_shaped(settings: Floats) -> bool:
    limits = min(settings[_SPEED_LIMIT], settings[_ACCELERATION_LIMIT])
    return bool(settings[_COMMAND_LAG] > 0 or limits < UNLIMITED)


@inlined
def _start(m: Floats, s: int, settings: Floats, q: float, dq: float, command: float, weight: float) -> None:
    for k in range(len(settings)):
        m[k * LANES + s] = settings[k]
    m[_Q * LANES + s], m[_GAP * LANES + s] = q, 0.0
    m[_DQ * LANES + s] = m[_MOTOR_SPEED * LANES + s] = m[_TARGET_SPEED * LANES + s] = dq
    m[_LAGGED * LANES + s] = m[_TARGET * LANES + s] = q if _is_shaped(settings) else command
    m[_INTEGRAL * LANES + s] = weight if settings[_INTEGRAL_GAIN] > 0 else 0.0
    m[_SMOOTHING * LANES + s] = STEP / (settings[_COMMAND_LAG] + STEP)
    m[_STICTION_RATE * LANES + s] = 1 / settings[_STICTION_SPEED]


@inlined
def _fill_delayed(delayed: Floats, commands: Floats, first: int, delay: float) -> None:
    """The commands that reach a servo at the steps from `first` on."""
    place = HISTORY - _clip(delay * (1 / STEP), 0.0, HISTORY - 1.0)
    before = max(0, int(place))
    share, own = np.float32(place - before), commands[first + before :]
    for k in range(min(len(delayed), len(own) - 1)):
        delayed[k] = own[k] + share * (own[k + 1] - own[k])


@inlined
def _follow(m: Floats, s: int) -> None:
    """What `_shape` does in a servo with no lag and no profile."""
    command = m[_COMMAND * LANES + s]
    m[_TARGET_SPEED * LANES + s] = (command - m[_TARGET * LANES + s]) * _RATE
    m[_TARGET * LANES + s] = command


@inlined
def _shape(m: Floats, s: int) -> None:
    """Moves the target towards the command."""
    lagged = m[_LAGGED * LANES + s]
    m[_LAGGED * LANES + s] = lagged = lagged + (m[_COMMAND * LANES + s] - lagged) * m[_SMOOTHING * LANES + s]
    # A trapezoid: the fastest speed from which the target can still stop at the command.
    ahead, change = (lagged - m[_TARGET * LANES + s]) * _RATE, m[_ACCELERATION_LIMIT * LANES + s] * _DT
    twice = abs(ahead + ahead)
    fastest = twice / (math.sqrt(_HALF * _HALF + twice / change) + _HALF)
    fastest = _clip(fastest, _ZERO, m[_SPEED_LIMIT * LANES + s])
    speed = m[_TARGET_SPEED * LANES + s]
    speed = _clip(_clip(ahead, -fastest, fastest), speed - change, speed + change)
    m[_TARGET_SPEED * LANES + s] = speed
    m[_TARGET * LANES + s] += speed * _DT


@inlined
def _move_targets(m: Floats, lanes: int, commands: Floats, shaped: bool) -> None:
    """With a constant count of `lanes`, loops this short would be unrolled in place of being vectorised."""
    for s in range(LANES):
        m[_COMMAND * LANES + s] = commands[s]
    if shaped:
        for s in range(lanes):
            _shape(m, s)
    else:
        for s in range(lanes):
            _follow(m, s)


@inlined
def _drive(m: Floats, s: int, load: float, compensation: float) -> None:
    """Sets the motor's next momentum and its inertia, and the impulse that dry friction can hold."""
    target, speed = m[_TARGET * LANES + s], m[_TARGET_SPEED * LANES + s]
    error = _beyond(target + m[_OFFSET * LANES + s] - m[_Q * LANES + s], m[_DEADBAND * LANES + s])
    limit = m[_TORQUE_LIMIT * LANES + s]
    integral = _clip(m[_INTEGRAL * LANES + s] + m[_INTEGRAL_GAIN * LANES + s] * _DT * error, -limit, limit)
    m[_INTEGRAL * LANES + s] = integral
    motor, braking = m[_MOTOR_SPEED * LANES + s], m[_DERIVATIVE_GAIN * LANES + s]
    torque = m[_FEEDFORWARD * LANES + s] * speed - braking * motor + m[_GAIN * LANES + s] * error + integral
    # The derivative gain is implicit too, for as long as the limit does not cut it off.
    implicit = m[_ARMATURE * LANES + s] + (_DT * braking if abs(torque) < limit else _ZERO)
    torque = _clip(torque, -limit, limit) + compensation
    m[_MOMENTUM * LANES + s] = implicit * motor + _DT * torque
    m[_ROTOR * LANES + s] = implicit + _DT * m[_DAMPING * LANES + s]

    on_teeth = m[_DRIVE_FRICTION * LANES + s] * torque + m[_LOAD_FRICTION * LANES + s] * load
    sliding = motor * m[_STICTION_RATE * LANES + s]
    sticking = _ONE + m[_STICTION * LANES + s] / (_ONE + sliding * sliding)
    m[_HOLDS * LANES + s] = (m[_FRICTION * LANES + s] + abs(on_teeth)) * (_DT * sticking)


@inlined
def _slip(m: Floats, s: int, free: float) -> float:
    """The link's speed less the motor's, within the backlash."""
    alone = _beyond(m[_MOMENTUM * LANES + s], m[_HOLDS * LANES + s]) / m[_ROTOR * LANES + s]
    play, gap = m[_BACKLASH * LANES + s] * (_HALF * _RATE), m[_GAP * LANES + s] * _RATE
    return _clip(free - alone, -play - gap, play - gap)


@inlined
def _next_speeds(
    m: Floats, s: int, inertia: float, free: float, slip: float, stops: tuple[float, float]
) -> tuple[float, float]:
    """Those of the link and the motor. `free` is the link's if the motor did not touch it."""
    momentum, holds, rotor = m[_MOMENTUM * LANES + s], m[_HOLDS * LANES + s], m[_ROTOR * LANES + s]
    link = _beyond(momentum + inertia * (free - slip), holds) / (rotor + inertia) + slip
    q = m[_Q * LANES + s]
    link = _clip(link, (stops[0] - q) * _RATE, (stops[1] - q) * _RATE)
    return link, link - slip


@inlined
def _advance(m: Floats, s: int, speeds: tuple[float, float]) -> None:
    m[_DQ * LANES + s], m[_MOTOR_SPEED * LANES + s] = speeds
    m[_Q * LANES + s] += _DT * speeds[0]
    m[_GAP * LANES + s] += _DT * (speeds[0] - speeds[1])


@inlined
def _position_at(m: Floats, s: int, place: float, step: int) -> float:
    """Within the step that was just taken."""
    return float(m[_Q * LANES + s] - (step + 1 - place) * STEP * m[_DQ * LANES + s])


@kernel
def fill_joint_rollouts(
    settings: Floats,
    compensated: float,
    stops: Floats,
    start: Floats,
    commands: Floats,
    rest: Floats,
    places: Floats,
    positions: Floats,
) -> None:
    """One joint under (LANES, SETTINGS), while the others move as they were logged.

    `rest` has a row for each REFRESH steps. `positions` is (rows, LANES), at `places` counted in steps.
    """
    # Positions count from the first, so that a joint that has turned far loses no digits.
    origin = start[0]
    m, delayed = np.zeros(_SLOTS * LANES, np.float32), np.zeros((_AHEAD, LANES), np.float32)
    ends, carried = (_single(stops[0] - origin), _single(stops[1] - origin)), _single(compensated)
    wanted, shaped, loose, row = (commands - origin).astype(np.float32), False, False, 0
    for s in range(LANES):
        _start(m, s, settings[s], 0.0, start[1], wanted[HISTORY], (1 - compensated) * rest[0, GRAVITY])
        shaped, loose = shaped or _is_shaped(settings[s]), loose or settings[s, _BACKLASH] > 0
    for step in range(int(places[-1]) + 1):
        now, k = step // REFRESH, step % _AHEAD
        logged, inertia = _single(rest[now, LOGGED] - origin), _single(rest[now, INERTIA])
        weight, slope = _single(rest[now, GRAVITY]), _single(rest[now, GRAVITY_SLOPE])
        coriolis, reaction, mobility = (
            _single(rest[now, CORIOLIS]),
            _single(rest[now, REACTION]),
            _DT / inertia,
        )
        for s in range(0 if k else LANES):
            _fill_delayed(delayed[:, s], wanted, step, settings[s, _DELAY])
        # Several short loops, since in one long one each lane would wait for its own last result.
        _move_targets(m, len(settings), delayed[k], shaped)
        for s in range(LANES):
            gravity = weight + slope * _clip(m[_Q * LANES + s] - logged, -_HALF, _HALF)
            _drive(m, s, gravity + coriolis, carried * gravity)
            m[_FREE * LANES + s] = m[_DQ * LANES + s] - mobility * (gravity + coriolis + reaction)
        if loose:
            for s in range(LANES):
                m[_SLIP * LANES + s] = _slip(m, s, m[_FREE * LANES + s])
        for s in range(LANES):
            _advance(m, s, _next_speeds(m, s, inertia, m[_FREE * LANES + s], m[_SLIP * LANES + s], ends))
        while row < len(places) and places[row] < step + 1:
            for s in range(LANES):
                positions[row, s] = origin + _position_at(m, s, places[row], step)
            row += 1


Body = tuple[
    Integers, Floats, Floats, Floats, Floats
]  # parents, geometry, gravity, and the linkage's G and c


@kernel
def _fill_rigid(body: Body, links: Floats, memory: Floats, lanes: int, matrices: Floats) -> None:
    """The dynamics half way through the next REFRESH steps.

    Each lane gets its own gravity and bias. They share the mass matrix of each set of `links`, at their mean.
    """
    parents, geometry, down, matrix, offset = body
    joints, count = matrix.shape
    states, mean = np.zeros((4, 2 * lanes, joints)), np.zeros((1, joints))
    for j in range(joints):
        for s in range(lanes):
            states[0, s, j] = offset[j]
        for k in range(count):
            for s in range(lanes if matrix[j, k] else 0):
                dq = matrix[j, k] * memory[k, _DQ * LANES + s]
                states[0, s, j] += matrix[j, k] * memory[k, _Q * LANES + s] + (REFRESH - 1) / 2 * STEP * dq
                states[1, s, j] += dq
        for s in range(lanes):
            states[0, lanes + s, j] = states[0, s, j]
            mean[0, j] += states[0, s, j] * (1 / lanes)
    fill_torque(parents, geometry, down, links[0], states[0], states[1], states[2], states[3])
    for k in range(count):
        m = memory[k]
        for s in range(lanes):
            m[_BIAS * LANES + s] = m[_WEIGHT * LANES + s] = 0.0
        for j in range(joints):
            for s in range(lanes if matrix[j, k] else 0):
                m[_BIAS * LANES + s] += matrix[j, k] * states[3, s, j]
                m[_WEIGHT * LANES + s] += matrix[j, k] * states[3, lanes + s, j]
    own = np.zeros((1, joints, joints))
    for which in range(len(links)):
        fill_mass_matrix(parents, geometry, links[which], mean, own)
        matrices[which] = 0.0
        for j, k in np.ndindex(joints, count):
            for other, column in np.ndindex(joints if matrix[j, k] else 0, count):
                matrices[which, k, column] += matrix[j, k] * own[0, j, other] * matrix[other, column]


@kernel
def _add_impedance(memory: Floats, lanes: int, tool: Floats, matrices: Floats, inertia: Floats) -> None:
    """A spring and a damper on the tool's position, and on its orientation. The dampers are implicit."""
    for j, k in np.ndindex(matrices.shape[1:]):
        moving, turning, other, impulse = (
            matrices[1, j, k],
            matrices[2, j, k],
            memory[k],
            memory[j, _PUSH * LANES :],
        )
        for s in range(lanes):
            spring, damper = (
                moving * tool[0, s] + turning * tool[1, s],
                moving * tool[2, s] + turning * tool[3, s],
            )
            error = other[_TARGET * LANES + s] - other[_Q * LANES + s]
            impulse[s] += STEP * (spring * error - damper * other[_DQ * LANES + s])
            inertia[j, k, s] += STEP * damper


@kernel
def _solve_speeds(memory: Floats, lanes: int, inertia: Floats, stops: Floats, changes: Floats) -> None:
    """Gauss-Seidel over the joints, from the last step's `changes` of speed."""
    for _ in range(_MOST_SWEEPS):
        unsettled = 0
        for j in range(len(memory)):
            m, ends = memory[j], (stops[j, 0], stops[j, 1])
            for s in range(lanes):
                m[_FREE * LANES + s] = m[_PUSH * LANES + s]
                m[_CHANGE * LANES + s], m[_OWN * LANES + s] = changes[j, s], inertia[j, j, s]
                changes[j, s] = 0.0
            for k in range(len(memory)):
                for s in range(lanes):
                    m[_FREE * LANES + s] -= inertia[j, k, s] * changes[k, s]
            for s in range(lanes):
                dq, own = m[_DQ * LANES + s], m[_OWN * LANES + s]
                free = dq + m[_FREE * LANES + s] / own
                link, motor = _next_speeds(m, s, own, free, _slip(m, s, free), ends)
                unsettled += abs(link - dq - m[_CHANGE * LANES + s]) > _SETTLED
                m[_CHANGE * LANES + s], m[_FREE * LANES + s] = link - dq, motor
            for s in range(lanes):
                changes[j, s] = m[_CHANGE * LANES + s]
        if not unsettled:
            break
    for j in range(len(memory)):
        m = memory[j]
        for s in range(lanes):
            _advance(m, s, (m[_DQ * LANES + s] + m[_CHANGE * LANES + s], m[_FREE * LANES + s]))


def new_state(joints: int) -> tuple[Floats, Floats]:
    """Return the arrays in which `fill_arm_rollouts` leaves the arm and its servos."""
    return np.zeros((joints, _SLOTS * LANES)), np.zeros((joints, LANES))


@kernel
def fill_arm_rollouts(
    body: Body,
    links: Floats,
    settings: Floats,
    tool: Floats,
    compensated: float,
    stops: Floats,
    start: Floats,
    commands: Floats,
    places: Floats,
    steps: tuple[int, int],
    state: tuple[Floats, Floats],
    positions: Floats,
) -> None:
    """The coupled arm under up to LANES sets of (n, SETTINGS). `positions` is (sets, rows, n).

    `links` is (1, bodies, 10). For an impedance at the tool, two more follow: a unit mass there and a unit
    inertia, whose mass matrices are the JᵀJ of its position and orientation. `tool` is (4, sets).

    It takes the `steps` from the first to before the second, whose `commands` these are. Past step zero
    it goes on from the `state`, and must then begin at a multiple of CYCLE.
    """
    lanes, count, row = len(settings), len(start), 0
    (memory, changes), (first, stop) = state, steps
    matrices, inertia = np.empty((len(links), count, count)), np.empty((count, count, LANES))
    delayed, shaped = np.zeros((count, _AHEAD, LANES)), np.zeros(count, np.bool_)
    if not first:
        for j in range(count):
            memory[j, _Q * LANES : (_Q + 1) * LANES] = start[j, 0]
        _fill_rigid(body, links, memory, lanes, matrices)
        for j, s in np.ndindex(count, lanes):
            weight = (1 - compensated) * memory[j, _WEIGHT * LANES + s]
            _start(memory[j], s, settings[s, j], start[j, 0], start[j, 1], commands[j, HISTORY], weight)
    for j, s in np.ndindex(count, lanes):
        shaped[j] |= _is_shaped(settings[s, j])
    for step in range(stop - first):
        if step % REFRESH == 0:
            _fill_rigid(body, links if step % CYCLE == 0 else links[:1], memory, lanes, matrices)
        for j in range(count):
            m = memory[j]
            for s in range(0 if step % _AHEAD else lanes):
                _fill_delayed(delayed[j, :, s], commands[j], step, settings[s, j, _DELAY])
            _move_targets(m, lanes, delayed[j, step % _AHEAD], shaped[j])
            for s in range(lanes):
                _drive(m, s, m[_BIAS * LANES + s], compensated * m[_WEIGHT * LANES + s])
                m[_PUSH * LANES + s] = -STEP * m[_BIAS * LANES + s]
            for k in range(count):
                for s in range(lanes):
                    inertia[j, k, s] = matrices[0, j, k]
        if len(links) > 1:
            _add_impedance(memory, lanes, tool, matrices, inertia)
        _solve_speeds(memory, lanes, inertia, stops, changes)
        while row < len(places) and places[row] < first + step + 1:
            for s, j in np.ndindex(lanes, count):
                positions[s, row, j] = _position_at(memory[j], s, places[row], first + step)
            row += 1
