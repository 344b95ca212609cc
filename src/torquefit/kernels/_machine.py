"""Runs a list of small array operations without Python between them.

An instruction is (operation, result, count, a, b, c). It writes `count` numbers to memory from
`result` on. a, b and c say where its operands' addresses start in a shared list.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from torquefit.base.arrays import Floats
from torquefit.kernels._runtime import inlined, kernel

# A signed index would be tested for its sign at every use, which also keeps loops from being vectorised.
Unsigned = NDArray[np.uint32]
_ONE, _TWO, _FOUR = np.uint64(1), np.uint64(2), np.uint64(4)

COPY, ADD, SUB, MUL, DIV, MAX, MIN, GREATER, WHERE, ABS, SIGN, FLOOR, SQRT, EXP, TANH, SIN = range(16)
PRODUCT = 16  # c operands at a, times the matrix of c rows that lies in memory from b on
COUNT_DOWN = 17  # takes one from the number at `result`, and goes to instruction a unless it was positive
JUMP = 18  # to instruction a


@inlined
def _element(operation: int, x: float, y: float) -> float:
    if operation == COPY:
        return x
    if operation == ADD:
        return x + y
    if operation == SUB:
        return x - y
    if operation == MUL:
        return x * y
    if operation == DIV:
        return x / y
    if operation == MAX:
        return max(x, y)
    if operation == MIN:
        return min(x, y)
    if operation == GREATER:
        return 1.0 if x > y else 0.0
    if operation == ABS:
        return abs(x)
    if operation == SIGN:
        return np.sign(x)
    if operation == FLOOR:
        return np.floor(x)
    if operation == SQRT:
        return math.sqrt(x)
    if operation == EXP:
        return math.exp(x)
    if operation == TANH:
        return 1 - 2 / (math.exp(2 * x) + 1)  # several times faster than the library's
    return math.sin(x)


@inlined
def _product(memory: Floats, addresses: Any, result: Any, count: Any, a: Any, matrix: Any, rows: Any) -> None:
    for i in range(count):
        memory[result + i] = 0.0
    # Four rows at once, to pass over the result less often.
    for k in range(rows // _FOUR):
        at, row = a + _FOUR * k, matrix + _FOUR * k * count
        w, x = memory[addresses[at]], memory[addresses[at + _ONE]]
        y, z = memory[addresses[at + _TWO]], memory[addresses[at + _TWO + _ONE]]
        for i in range(count):
            first, third = row + i, row + i + _TWO * count
            upper = w * memory[first] + x * memory[first + count]
            lower = y * memory[third] + z * memory[third + count]
            memory[result + i] += upper + lower
    for k in range(rows - rows % _FOUR, rows):
        factor = memory[addresses[a + k]]
        for i in range(count):
            memory[result + i] += factor * memory[matrix + k * count + i]


@kernel
def execute(instructions: Unsigned, addresses: Unsigned, memory: Floats) -> None:
    place = np.int64(0)
    while place < len(instructions):
        operation, result, count = instructions[place, 0], instructions[place, 1], instructions[place, 2]
        a, b, c = instructions[place, 3], instructions[place, 4], instructions[place, 5]
        place += 1
        if operation == JUMP or (operation == COUNT_DOWN and not memory[result] > 0):
            place = np.int64(a)
        elif operation == COUNT_DOWN:
            memory[result] -= 1
        elif operation == PRODUCT:
            _product(memory, addresses, result, count, a, b, c)
        elif operation == WHERE:
            for i in range(count):
                memory[result + i] = memory[addresses[(b if memory[addresses[a + i]] else c) + i]]
        else:
            for i in range(count):
                memory[result + i] = _element(operation, memory[addresses[a + i]], memory[addresses[b + i]])
