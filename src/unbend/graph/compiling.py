"""What the kernels share: building LLVM code, and compiling it for this processor."""

import ctypes
import functools
import threading
from collections.abc import Callable, Sequence

import llvmlite.binding as llvm
from llvmlite import ir

FEATURES = llvm.get_host_cpu_features()
INT, POINTER = ir.IntType(64), ir.PointerType()
_COMPILING = threading.Lock()


class Builder(ir.IRBuilder):
    """Emits instructions. Arrays are flat, and are indexed in elements of the kind at hand."""

    def get(self, array: ir.Value, index: ir.Value, kind: ir.Type, count: int) -> ir.Value:
        """A vector of `count` elements from `index` on."""
        start = self.gep(array, [index], source_etype=kind)
        return self.load(start, typ=ir.VectorType(kind, count), align=4)

    def put(self, values: ir.Value, array: ir.Value, index: ir.Value) -> None:
        self.store(values, self.gep(array, [index], source_etype=values.type.element), align=4)

    def fields(self, array: ir.Value, row: ir.Value, count: int) -> list[ir.Value]:
        """One row of a table of `count` integer columns."""
        start = self.gep(array, [self.mul(row, INT(count))], source_etype=INT)
        places = (self.gep(start, [INT(i)], source_etype=INT) for i in range(count))
        return [self.load(place, typ=INT) for place in places]

    def pick(self, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
        return self.shuffle_vector(first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes))

    def intrinsic(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = self.module.globals.get(name) or ir.Function(self.module, kind, name)
        return self.call(function, arguments)

    def loop(
        self,
        start: ir.Value,
        stop: ir.Value,
        body: Callable[..., Sequence[ir.Value]],
        *carried: ir.Value,
    ) -> list[ir.Value]:
        """`for i in range(start, stop): carried = body(i, *carried)`"""
        before = self.block
        inside, after = (self.append_basic_block() for _ in range(2))
        self.cbranch(self.icmp_signed("<", start, stop), inside, after)
        self.position_at_end(inside)
        index, *values = phis = [self.phi(value.type) for value in (start, *carried)]
        updated, following = body(index, *values), self.add(index, INT(1))
        last = self.block
        self.cbranch(self.icmp_signed("<", following, stop), inside, after)
        self.position_at_end(after)
        results = [self.phi(value.type) for value in carried]
        for phi, first, later in zip(
            [*phis, *results],
            [start, *carried, *carried],
            [following, *updated, *updated],
            strict=True,
        ):
            phi.add_incoming(first, before)
            phi.add_incoming(later, last)
        return results


def compile_once(build: Callable[[ir.Function], None]) -> Callable[[int, int, int], None]:
    """The function of an address and two integers that `build` fills in. It releases the GIL."""
    with _COMPILING:
        return _compile(build)[0]


@functools.cache
def _compile(build: Callable[[ir.Function], None]) -> tuple[Callable[..., None], object]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    module = ir.Module()
    build(ir.Function(module, ir.FunctionType(ir.VoidType(), [POINTER, INT, INT]), "run"))
    target = llvm.Target.from_default_triple().create_target_machine(
        llvm.get_host_cpu_name(), FEATURES.flatten(), jit=True
    )
    engine = llvm.create_mcjit_compiler(
        llvm.parse_assembly(str(module), llvm.create_context()), target
    )
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
    return signature(engine.get_function_address("run")), engine  # the engine owns the code
