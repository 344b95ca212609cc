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
        self._graph, function = graph, _Function(lower(graph))
        self._starts, self._kernel = function.starts, _kernel(str(function.module))
        self._kernel(function.memory.copy())  # Compiles or loads the code now, so that no real call is late.
        self.__setstate__(function.memory)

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
            _call(name, memory)

        # Numba names its cache's files after the function.
        _modules[name], run.__qualname__ = module.replace('@"graph"', f'@"{name}"'), name
        _kernels[name] = kernel(run)
    return _kernels[name]


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _call(typing: Any, name: Any, memory: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        from llvmlite.binding import parse_assembly

        module = parse_assembly(_modules[name.literal_value])
        module.triple, module.data_layout = builder.module.triple, builder.module.data_layout
        library = context.codegen().create_library(name.literal_value)
        library.add_llvm_module(module)
        context.add_linking_libs([library])
        start = context.make_array(memory)(context, builder, arguments[1]).data
        kind = ir.FunctionType(ir.VoidType(), [start.type])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, name.literal_value), [start])

    return types.void(name, memory), generate


class _Function:
    """A program as an LLVM module, whose function `graph` takes the start of `memory`."""

    def __init__(self, program: Program) -> None:
        self.module, self.starts = ir.Module(), dict[str, int]()
        self._literals: list[float] = []
        # Inputs and outputs share one argument, since they may overlap. Knowing that no other two do lets
        # the compiler keep sums in registers.
        size = 0
        for port in (*program.inputs, *program.outputs):
            if port.name not in self.starts:
                self.starts[port.name], size = size, size + port.size
        arrays = [*program.variables("table"), *program.variables("array")]
        body = self._define("body", len(arrays) + 2)
        body.linkage = "internal"
        body.attributes.add("noinline")
        for argument in body.args:
            argument.add_attribute("noalias")
        self._ports, *pointers, self._literal_start = body.args
        self._values: dict[Variable, Any] = dict(zip(arrays, pointers, strict=True))
        self._add(program.statements)
        self._builder.ret_void()

        contents = [np.zeros(size), *(np.zeros(x.size) if x.values is None else x.values for x in arrays)]
        self.memory = np.concatenate([*contents, self._literals])
        (start,) = self._define("graph", 1).args
        offsets = np.cumsum([0, *map(len, contents)]).tolist()
        self._builder.call(body, [self._builder.gep(start, [_INDEX(offset)]) for offset in offsets])
        self._builder.ret_void()

    def _define(self, name: str, pointers: int) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [_DOUBLE.as_pointer()] * pointers)
        function = ir.Function(self.module, kind, name)
        self._builder = ir.IRBuilder(function.append_basic_block())
        return function

    def _add(self, statements: list[Statement]) -> None:
        builder = self._builder
        for statement in statements:
            if isinstance(statement, Repeat):
                passes = self._apply("maximum", _DOUBLE(0), self._load(statement.passes, []))  # 0 for NaN
                with cgutils.for_range(builder, builder.fptosi(passes, _INDEX)):
                    self._add(statement.body)
            else:
                with ExitStack() as stack:
                    loops = [
                        stack.enter_context(cgutils.for_range(builder, _INDEX(n))) for n in statement.counts
                    ]
                    self._assign(statement, [loop.index for loop in loops])

    def _assign(self, statement: Assign, counters: Sequence[Any]) -> None:
        value = self._apply(statement.operation, *(self._load(x, counters) for x in statement.operands))
        if statement.target.variable.role == "scalar":
            self._values[statement.target.variable] = value
        else:
            self._builder.store(value, self._pointer(statement.target, counters))

    def _load(self, operand: Operand, counters: Sequence[Any]) -> Any:
        if isinstance(operand, Entry):
            if operand.variable.role == "scalar":
                return self._values[operand.variable]
            return self._builder.load(self._pointer(operand, counters))
        if operand in (0.0, 1.0):
            return _DOUBLE(operand)
        self._literals.append(operand)
        return self._builder.load(self._builder.gep(self._literal_start, [_INDEX(len(self._literals) - 1)]))

    def _pointer(self, entry: Entry, counters: Sequence[Any]) -> Any:
        builder, index = self._builder, _INDEX(entry.offset + self.starts.get(entry.variable.name, 0))
        for stride, counter in zip(entry.strides, counters, strict=False):
            index = builder.add(index, builder.mul(counter, _INDEX(stride)))
        return builder.gep(self._values.get(entry.variable, self._ports), [index], inbounds=True)

    def _apply(self, operation: str, *operands: Any) -> Any:
        builder, a, b = self._builder, operands[0], operands[-1]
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
                return builder.select(builder.fcmp_unordered("!=", a, _DOUBLE(0)), *operands[1:])
            case "minimum" | "maximum":
                return builder.select(
                    builder.fcmp_ordered(">" if operation == "minimum" else "<", a, b), b, a
                )
            case "sign":
                return builder.fsub(
                    self._apply("greater", a, _DOUBLE(0)), self._apply("greater", _DOUBLE(0), a)
                )
            case "tanh":  # several times faster than the library's
                below = builder.fadd(self._apply("exp", builder.fadd(a, a)), _DOUBLE(1))
                return builder.fsub(_DOUBLE(1), builder.fdiv(_DOUBLE(2), below))
        kind = ir.FunctionType(_DOUBLE, [_DOUBLE] * len(operands))
        return builder.call(cgutils.get_or_insert_function(self.module, kind, _LIBRARY[operation]), operands)
