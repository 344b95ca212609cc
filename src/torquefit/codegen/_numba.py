"""The Numba back end: a graph as machine code that Python can call.

Numba would take many seconds to infer the types of thousands of lines of Python, so the statements go to
its code generator directly. Constants are read from memory. The cached code therefore holds no model's
numbers, and serves every model of the same structure.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from torquefit.base.arrays import Floats
from torquefit.codegen._graph import Graph
from torquefit.codegen._lowering import lower
from torquefit.codegen._program import Assign, Entry, Operand, Program, Repeat, Statement, Variable
from torquefit.kernels import kernel

_DOUBLE, _INDEX = ir.DoubleType(), ir.IntType(64)
_ARITHMETIC = {"add": "fadd", "subtract": "fsub", "multiply": "fmul", "divide": "fdiv"}
_COMPARISONS = {"greater": ">", "greater_equal": ">=", "equal": "=="}
_LIBRARY = {
    **{name: f"llvm.{name}.f64" for name in ("sqrt", "floor", "exp", "log", "sin", "cos")},
    **{"absolute": "llvm.fabs.f64", "power": "llvm.pow.f64", "multiply_add": "llvm.fmuladd.f64"},
    **{"arctan": "atan", "log1p": "log1p", "expm1": "expm1"},
}

_modules: dict[str, str] = {}  # LLVM's text, by its digest
_kernels: dict[str, Callable[[Floats], None]] = {}


class Compiled:
    """A graph's machine code, with the memory that it works in. Write to `arrays`, `run`, and read there.

    `arrays` holds the inputs and the outputs by name. An output with an input's name replaces that input.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph, code = graph, _Module(lower(graph))
        self._starts, self._kernel = code.starts, _kernel(str(code.module))
        self._kernel(code.memory.copy())  # Compiles or loads the code now, so that no real call is late.
        self.__setstate__(code.memory)

    def run(self) -> None:
        self._kernel(self._memory)

    def __copy__(self) -> "Compiled":
        """The same code, with memory of its own."""
        twin = object.__new__(Compiled)
        twin.__dict__.update(self.__dict__)
        twin.__setstate__(self._memory.copy())
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiled, (self._graph,), self._memory

    def __setstate__(self, memory: Floats) -> None:
        self._memory = memory
        self.arrays: dict[str, Floats] = {
            name: memory[self._starts[name] :][: node.size].reshape(node.shape)
            for name, node in (self._graph.inputs | self._graph.outputs).items()
        }


def _kernel(module: str) -> Callable[[Floats], None]:
    name = f"graph_{hashlib.sha256(module.encode()).hexdigest()[:32]}"
    if name not in _kernels:

        def run(memory: Floats) -> None:
            _call(name, memory)  # type: ignore[call-arg]

        # Numba names its cache's files after the function.
        _modules[name], run.__qualname__ = module.replace('@"graph"', f'@"{name}"'), name
        _kernels[name] = kernel(run)
    return _kernels[name]


@intrinsic(prefer_literal=True)
def _call(typing: Any, name: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        from llvmlite.binding import parse_assembly

        module = parse_assembly(_modules[name.literal_value])
        module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
        context.active_code_library.add_llvm_module(module)
        start = context.make_array(memory)(context, builder, arguments[1]).data
        kind = ir.FunctionType(ir.VoidType(), [start.type])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name.literal_value), [start])

    return types.void(name, memory), generate


class _Module:
    """A program as an LLVM module, whose function `graph` takes the start of `memory`."""

    def __init__(self, program: Program) -> None:
        self.module, self.starts = ir.Module(), dict[str, int]()
        contents: list[Floats] = []
        self._offsets: dict[Variable, int] = {}
        self._size = 0
        for variable in (
            *program.inputs,
            *program.outputs,
            *program.variables("table"),
            *program.variables("array"),
        ):
            self._offsets[variable] = self.starts.get(variable.name, self._size)
            if variable.name not in self.starts:
                contents.append(np.zeros(variable.size) if variable.values is None else variable.values)
                self._size += variable.size
            if variable.name:
                self.starts[variable.name] = self._offsets[variable]
        self._literals: list[float] = []
        self._scalars: dict[Variable, Any] = {}
        self._loops: dict[object, Any] = {}
        self._builder = _define(self.module, "graph", 1)
        self._add(program.statements)
        self._builder.ret_void()
        self.memory = np.concatenate([*contents, self._literals])

    def _add(self, statements: list[Statement]) -> None:
        builder = self._builder
        for statement in statements:
            if isinstance(statement, Repeat):
                passes = _apply(builder, "maximum", _DOUBLE(0), self._load(statement.passes))  # 0 for NaN
                with cgutils.for_range(builder, builder.fptosi(passes, _INDEX)):
                    self._add(statement.body)
            elif statement.counts:
                self._call_loop(statement)
            else:
                value = _apply(builder, statement.operation, *map(self._load, statement.operands))
                if statement.target.variable.role == "scalar":
                    self._scalars[statement.target.variable] = value
                else:
                    builder.store(value, self._pointer(statement.target))

    def _call_loop(self, statement: Assign) -> None:
        """Loops of one form share a function. Optimising each in its place would take minutes."""
        parts = statement.target, *statement.operands
        arrays = list(dict.fromkeys(x for x in parts if isinstance(x, Entry) and x.variable.role != "scalar"))
        numbers = [x for x in parts if x not in arrays]
        places = tuple([*arrays, *numbers].index(x) for x in parts)
        form = statement.operation, statement.counts, tuple(x.strides for x in arrays), places
        if form not in self._loops:
            builder = _define(self.module, f"loop{len(self._loops)}", len(arrays), len(numbers))
            builder.function.linkage = "internal"
            _write_loop(builder, *form)
            self._loops[form] = builder.function
        self._builder.call(self._loops[form], [*map(self._pointer, arrays), *map(self._load, numbers)])

    def _load(self, operand: Operand) -> Any:
        if isinstance(operand, Entry):
            scalar = operand.variable.role == "scalar"
            return self._scalars[operand.variable] if scalar else self._builder.load(self._pointer(operand))
        if operand in (0.0, 1.0):
            return _DOUBLE(operand)
        self._literals.append(operand)
        return self._builder.load(self._address(self._size + len(self._literals) - 1))

    def _pointer(self, entry: Entry) -> Any:
        return self._address(self._offsets[entry.variable] + entry.offset)

    def _address(self, offset: int) -> Any:
        return self._builder.gep(self._builder.function.args[0], [_INDEX(offset)], inbounds=True)


def _define(module: Any, name: str, pointers: int, numbers: int = 0) -> Any:
    """A builder at the start of a new function. Nothing that it writes overlaps another argument."""
    kind = ir.FunctionType(ir.VoidType(), [_DOUBLE.as_pointer()] * pointers + [_DOUBLE] * numbers)
    function = ir.Function(module, kind, name)
    function.attributes.add("noinline")
    for argument in function.args[:pointers]:
        argument.add_attribute("noalias")
    return ir.IRBuilder(function.append_basic_block())


def _write_loop(
    builder: Any,
    operation: str,
    counts: Sequence[int],
    strides: Sequence[Sequence[int]],
    places: Sequence[int],
) -> None:
    """`places` are those of the target and the operands among the arguments. The arrays come first."""
    arguments = list(builder.function.args)
    with ExitStack() as stack:
        counters = [stack.enter_context(cgutils.for_range(builder, _INDEX(n))).index for n in counts]
        for k, steps in enumerate(strides):
            for step, counter in zip(steps, counters, strict=False):
                arguments[k] = builder.gep(arguments[k], [builder.mul(counter, _INDEX(step))], inbounds=True)
        operands = [builder.load(arguments[k]) if k < len(strides) else arguments[k] for k in places[1:]]
        builder.store(_apply(builder, operation, *operands), arguments[0])
    builder.ret_void()


def _apply(builder: Any, operation: str, *operands: Any) -> Any:
    a, b, zero, one = operands[0], operands[-1], _DOUBLE(0), _DOUBLE(1)
    if operation in _ARITHMETIC:
        return getattr(builder, _ARITHMETIC[operation])(a, b)
    if operation in _COMPARISONS:
        return builder.uitofp(builder.fcmp_ordered(_COMPARISONS[operation], a, b), _DOUBLE)
    match operation:
        case "copy":
            return a
        case "negative":
            return builder.fneg(a)
        case "square":
            return builder.fmul(a, a)
        case "where":
            return builder.select(builder.fcmp_unordered("!=", a, zero), *operands[1:])
        case "minimum" | "maximum":
            return builder.select(builder.fcmp_ordered(">" if operation == "minimum" else "<", a, b), b, a)
        case "sign":
            return builder.fsub(_apply(builder, "greater", a, zero), _apply(builder, "greater", zero, a))
        case "tanh":  # several times faster than the library's
            below = builder.fadd(_apply(builder, "exp", builder.fadd(a, a)), one)
            return builder.fsub(one, builder.fdiv(_DOUBLE(2), below))
    kind = ir.FunctionType(_DOUBLE, [_DOUBLE] * len(operands))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, _LIBRARY[operation]), operands)
