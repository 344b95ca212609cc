"""Position servos in closed loop: one joint under many settings at once, and the whole arm.

Both take the same step. Like MuJoCo's, it is explicit in the gain and implicit in the damping. Dry friction,
backlash and end stops are solved exactly for each joint's next velocity.
"""

import math

import numpy as np

from torquefit.base.arrays import Floats, Integers
from torquefit.kernels._dynamics import fill_mass_matrix, fill_torque
from torquefit.kernels._runtime import inlined, kernel

STEP = 0.002  # s, which is MuJoCo's default too
REFRESH = 4  # steps for which the rigid body's inertia and bias are held, at their middle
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
_COMMAND, _MOMENTUM, _HOLDS, _ROTOR, _FREE, _SMOOTHING, _STICTION_RATE = range(27, 34)
_BIAS, _WEIGHT, _PUSH, _CHANGE, _OWN, _SLOTS = range(34, 40)

# Columns of what the rest of the arm does to one joint, along the logged motion.
LOGGED, INERTIA, GRAVITY, GRAVITY_SLOPE, CORIOLIS, REACTION = range(6)
_MOST_SWEEPS, _SETTLED = 60, 2e-4  # rad/s; what is left over is made up for in the next step


@inlined
def _clip(x: float, low: float, high: float) -> float:
    x = x if x > low else low
    return x if x < high else high


@inlined
def _beyond(x: float, width: float) -> float:
    return x - _clip(x, -width, width)


@inlined
def _start(m: Floats, s: int, settings: Floats, q: float, dq: float, command: float, weight: float) -> None:
    for k in range(len(settings)):
        m[k * LANES + s] = settings[k]
    limits = min(settings[_SPEED_LIMIT], settings[_ACCELERATION_LIMIT])
    shaped = settings[_COMMAND_LAG] > 0 or limits < UNLIMITED
    m[_Q * LANES + s], m[_GAP * LANES + s] = q, 0.0
    m[_DQ * LANES + s] = m[_MOTOR_SPEED * LANES + s] = m[_TARGET_SPEED * LANES + s] = dq
    m[_LAGGED * LANES + s] = m[_TARGET * LANES + s] = q if shaped else command
    m[_INTEGRAL * LANES + s] = weight if settings[_INTEGRAL_GAIN] > 0 else 0.0
    m[_SMOOTHING * LANES + s] = STEP / (settings[_COMMAND_LAG] + STEP)
    m[_STICTION_RATE * LANES + s] = 1 / settings[_STICTION_SPEED]


@inlined
def _delayed(commands: Floats, step: int, delay: float) -> float:
    place = HISTORY + step - _clip(delay * (1 / STEP), 0.0, HISTORY - 1.0)
    before = max(0, int(place))
    return float(commands[before] + (place - before) * (commands[before + 1] - commands[before]))


@inlined
def _shape(m: Floats, s: int) -> None:
    """Moves the target towards the command."""
    lagged = m[_LAGGED * LANES + s]
    m[_LAGGED * LANES + s] = lagged = lagged + (m[_COMMAND * LANES + s] - lagged) * m[_SMOOTHING * LANES + s]
    # A trapezoid: the fastest speed from which the target can still stop at the command.
    ahead, change = lagged - m[_TARGET * LANES + s], m[_ACCELERATION_LIMIT * LANES + s] * STEP
    fastest = math.sqrt(change * (0.25 * change + abs(ahead) * (2 / STEP))) - 0.5 * change
    fastest = _clip(fastest, 0.0, m[_SPEED_LIMIT * LANES + s])
    speed = m[_TARGET_SPEED * LANES + s]
    speed = _clip(_clip(ahead * (1 / STEP), -fastest, fastest), speed - change, speed + change)
    m[_TARGET_SPEED * LANES + s] = speed
    m[_TARGET * LANES + s] += speed * STEP


@inlined
def _drive(m: Floats, s: int, load: float, compensation: float) -> None:
    """Sets the motor's next momentum and its inertia, and the impulse that dry friction can hold."""
    target, speed = m[_TARGET * LANES + s], m[_TARGET_SPEED * LANES + s]
    error = _beyond(target + m[_OFFSET * LANES + s] - m[_Q * LANES + s], m[_DEADBAND * LANES + s])
    limit = m[_TORQUE_LIMIT * LANES + s]
    integral = _clip(m[_INTEGRAL * LANES + s] + m[_INTEGRAL_GAIN * LANES + s] * error * STEP, -limit, limit)
    m[_INTEGRAL * LANES + s] = integral
    torque = m[_GAIN * LANES + s] * error + integral + m[_FEEDFORWARD * LANES + s] * speed
    motor, braking = m[_MOTOR_SPEED * LANES + s], m[_DERIVATIVE_GAIN * LANES + s]
    torque -= braking * motor
    # The derivative gain is implicit too, for as long as the limit does not cut it off.
    implicit = m[_ARMATURE * LANES + s] + (STEP * braking if abs(torque) < limit else 0.0)
    torque = _clip(torque, -limit, limit) + compensation
    m[_MOMENTUM * LANES + s] = implicit * motor + STEP * torque
    m[_ROTOR * LANES + s] = implicit + STEP * m[_DAMPING * LANES + s]

    on_teeth = m[_DRIVE_FRICTION * LANES + s] * torque + m[_LOAD_FRICTION * LANES + s] * load
    sliding = motor * m[_STICTION_RATE * LANES + s]
    sticking = 1 + m[_STICTION * LANES + s] / (1 + sliding * sliding)
    m[_HOLDS * LANES + s] = STEP * (m[_FRICTION * LANES + s] + abs(on_teeth)) * sticking


@inlined
def _next_speeds(
    m: Floats, s: int, inertia: float, free: float, stops: tuple[float, float]
) -> tuple[float, float]:
    """Those of the link and the motor. `free` is the link's if the motor did not touch it."""
    momentum, holds, rotor = m[_MOMENTUM * LANES + s], m[_HOLDS * LANES + s], m[_ROTOR * LANES + s]
    play, gap = m[_BACKLASH * LANES + s] * (0.5 / STEP), m[_GAP * LANES + s] * (1 / STEP)
    slip = _clip(free - _beyond(momentum, holds) / rotor, -play - gap, play - gap)
    link = _beyond(momentum + inertia * (free - slip), holds) / (rotor + inertia) + slip
    q = m[_Q * LANES + s]
    link = _clip(link, (stops[0] - q) * (1 / STEP), (stops[1] - q) * (1 / STEP))
    return link, link - slip


@inlined
def _advance(m: Floats, s: int, speeds: tuple[float, float]) -> None:
    m[_DQ * LANES + s], m[_MOTOR_SPEED * LANES + s] = speeds
    m[_Q * LANES + s] += STEP * speeds[0]
    m[_GAP * LANES + s] += STEP * (speeds[0] - speeds[1])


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
    m, ends, row = np.zeros(_SLOTS * LANES), (stops[0], stops[1]), 0
    for s in range(LANES):
        _start(m, s, settings[s], start[0], start[1], commands[HISTORY], (1 - compensated) * rest[0, GRAVITY])
    for step in range(int(places[-1]) + 1):
        now = step // REFRESH
        logged, inertia, slope = rest[now, LOGGED], rest[now, INERTIA], rest[now, GRAVITY_SLOPE]
        weight, coriolis, reaction = rest[now, GRAVITY], rest[now, CORIOLIS], rest[now, REACTION]
        mobility = STEP / inertia
        for s in range(LANES):
            m[_COMMAND * LANES + s] = _delayed(commands, step, m[_DELAY * LANES + s])
        # Several short loops, since in one long one each lane would wait for its own last result.
        for s in range(LANES):
            _shape(m, s)
        for s in range(LANES):
            gravity = weight + slope * _clip(m[_Q * LANES + s] - logged, -0.5, 0.5)
            _drive(m, s, gravity + coriolis, compensated * gravity)
            m[_FREE * LANES + s] = m[_DQ * LANES + s] - mobility * (gravity + coriolis + reaction)
        for s in range(LANES):
            _advance(m, s, _next_speeds(m, s, inertia, m[_FREE * LANES + s], ends))
        while row < len(places) and places[row] < step + 1:
            for s in range(LANES):
                positions[row, s] = _position_at(m, s, places[row], step)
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
    for s, j in np.ndindex(lanes, joints):
        states[0, s, j] = offset[j]
        for k in range(count):
            dq = matrix[j, k] * memory[k, _DQ * LANES + s]
            states[0, s, j] += matrix[j, k] * memory[k, _Q * LANES + s] + (REFRESH - 1) / 2 * STEP * dq
            states[1, s, j] += dq
        states[0, lanes + s, j] = states[0, s, j]
        mean[0, j] += states[0, s, j] / lanes
    fill_torque(parents, geometry, down, links[0], states[0], states[1], states[2], states[3])
    for k, s in np.ndindex(count, lanes):
        bias = weight = 0.0
        for j in range(joints):
            bias, weight = (
                bias + matrix[j, k] * states[3, s, j],
                weight + matrix[j, k] * states[3, lanes + s, j],
            )
        memory[k, _BIAS * LANES + s], memory[k, _WEIGHT * LANES + s] = bias, weight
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
                link, motor = _next_speeds(m, s, own, dq + m[_FREE * LANES + s] / own, ends)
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
    positions: Floats,
) -> None:
    """The coupled arm under up to LANES sets of (n, SETTINGS). `positions` is (sets, rows, n).

    `links` is (1, bodies, 10). For an impedance at the tool, two more follow: a unit mass there and a unit
    inertia, whose mass matrices are the JᵀJ of its position and orientation. `tool` is (4, sets).
    """
    lanes, count, row = len(settings), len(start), 0
    memory, matrices = np.zeros((count, _SLOTS * LANES)), np.empty((len(links), count, count))
    inertia, changes = np.empty((count, count, LANES)), np.zeros((count, LANES))
    for j in range(count):
        memory[j, _Q * LANES : (_Q + 1) * LANES] = start[j, 0]
    _fill_rigid(body, links, memory, lanes, matrices)
    for j, s in np.ndindex(count, lanes):
        weight = (1 - compensated) * memory[j, _WEIGHT * LANES + s]
        _start(memory[j], s, settings[s, j], start[j, 0], start[j, 1], commands[j, HISTORY], weight)
    for step in range(int(places[-1]) + 1):
        if step % REFRESH == 0:
            # An impedance's Jacobians need less care than the inertia does.
            _fill_rigid(body, links if step % (4 * REFRESH) == 0 else links[:1], memory, lanes, matrices)
        for j in range(count):
            m, own = memory[j], commands[j]
            for s in range(lanes):
                m[_COMMAND * LANES + s] = _delayed(own, step, m[_DELAY * LANES + s])
            for s in range(lanes):
                _shape(m, s)
            for s in range(lanes):
                _drive(m, s, m[_BIAS * LANES + s], compensated * m[_WEIGHT * LANES + s])
                m[_PUSH * LANES + s] = -STEP * m[_BIAS * LANES + s]
            for k in range(count):
                for s in range(lanes):
                    inertia[j, k, s] = matrices[0, j, k]
        if len(links) > 1:
            _add_impedance(memory, lanes, tool, matrices, inertia)
        _solve_speeds(memory, lanes, inertia, stops, changes)
        while row < len(places) and places[row] < step + 1:
            for s, j in np.ndindex(lanes, count):
                positions[s, row, j] = _position_at(memory[j], s, places[row], step)
            row += 1
