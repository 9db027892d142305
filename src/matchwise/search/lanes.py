"""Vector arithmetic for kernels.

A vector is a fixed number of float32 lanes. LLVM maps it onto whatever registers the processor
has, so the same code runs on AVX-512, AVX2 and NEON. A place counts items from an array's start,
whatever its shape, and is not checked. Beside a vector, a number stands for itself in every lane.

A lane's 32 bits can also hold a pair of 16-bit integers, or a sum of their products. Only the
instructions that say so may compute with those. Zero is the same in all three forms.

Kernels here often index with ``np.uint64``, which spares Numba's test for a negative index.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable


def _cpu_features() -> str:
    """The features that Numba compiles for."""
    with suppress(RuntimeError):  # LLVM cannot tell on every platform.
        return str(config.CPU_FEATURES or binding.get_host_cpu_features().flatten())
    return ""


NARROW = 16
WIDE = 64
# Four running totals of this width fit in the processor's registers.
TILE = WIDE if "+avx512f" in _cpu_features() else NARROW
_IS_X86 = binding.get_process_triple().startswith("x86_64")

_INT16 = ir.IntType(16)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
Emitter = Callable[..., Any]


class _Vector(types.Type):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"Vector{width}")


class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(ir.FloatType(), vector.width))


register_model(_Vector)(_VectorModel)


def _instruction(returns: Any = None) -> Callable[[Emitter], Emitter]:
    """Let kernels call ``emit(builder, *operands)``, leaving out the builder.

    The result has the type ``returns``, or else that of the vectors given.
    """

    def register(emit: Emitter) -> Emitter:
        def signature_for(first: Any, second: Any = None, third: Any = None) -> Any:
            kinds = [types.unliteral(kind) for kind in (first, second, third) if kind is not None]
            result = returns or _vector_among(kinds)
            return result(*kinds)

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = _vector_among([*signature.args, signature.return_type])
            operands = [
                _operand(context, builder, kind, value, vector)
                for kind, value in zip(signature.args, values, strict=True)
            ]
            result = emit(builder, *operands)
            return context.get_dummy_value() if result is None else result

        type_callable(emit)(lambda _: signature_for)
        lower_builtin(emit, types.VarArg(types.Any))(lower)
        return emit

    return register


def _vector_among(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Vector)), None)


def _operand(context: Any, builder: Any, kind: Any, value: Any, vector: Any) -> Any:
    """An array becomes a pointer, an integer 64 bits, and a float a vector."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    if isinstance(kind, types.Integer):
        return context.cast(builder, value, kind, types.int64)
    if isinstance(kind, types.Float):
        number = context.cast(builder, value, kind, types.float32)
        empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
        first = builder.insert_element(empty, number, _INT32(0))
        return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, vector.width)(None))
    return value


def _call(builder: Any, name: str, returns: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), operands)


def _address(builder: Any, array: Any, place: Any, width: int) -> Any:
    vector = ir.VectorType(ir.FloatType(), width)
    return builder.bitcast(builder.gep(array, [place]), vector.as_pointer())


@_instruction(_Vector(NARROW))
def narrow(builder: Any, number: Any) -> Any:
    return number


@_instruction(_Vector(WIDE))
def wide(builder: Any, number: Any) -> Any:
    return number


@_instruction(_Vector(TILE))
def tile(builder: Any, number: Any) -> Any:
    return number


@_instruction(_Vector(NARROW))
def load_narrow(builder: Any, array: Any, place: Any) -> Any:
    return builder.load(_address(builder, array, place, NARROW), align=4)


@_instruction(_Vector(WIDE))
def load_wide(builder: Any, array: Any, place: Any) -> Any:
    return builder.load(_address(builder, array, place, WIDE), align=4)


@_instruction(_Vector(TILE))
def load_tile(builder: Any, array: Any, place: Any) -> Any:
    return builder.load(_address(builder, array, place, TILE), align=4)


@_instruction(types.void)
def prefetch(builder: Any, array: Any, place: Any) -> None:
    """Start to bring an item into the cache. Any place is safe."""
    address = builder.bitcast(builder.gep(array, [place]), cgutils.voidptr_t)
    for_reading = _INT32(0)
    in_every_cache = _INT32(3)
    as_data = _INT32(1)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, in_every_cache, as_data)


@_instruction(types.void)
def store(builder: Any, array: Any, place: Any, vector: Any) -> None:
    builder.store(vector, _address(builder, array, place, vector.type.count), align=4)


@_instruction()
def plus(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


@_instruction()
def minus(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b)


@_instruction()
def times(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b)


@_instruction()
def divided(builder: Any, a: Any, b: Any) -> Any:
    return builder.fdiv(a, b)


@_instruction()
def square_root(builder: Any, a: Any) -> Any:
    return _call(builder, f"llvm.sqrt.v{a.type.count}f32", a.type, a)


@_instruction()
def add_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, total)


@_instruction()
def pair_up(builder: Any, a: Any, b: Any) -> Any:
    """Pairs of 16-bit integers: the low 16 bits of each lane of ``a`` and of ``b``."""
    integers = ir.VectorType(_INT32, a.type.count)
    low = builder.and_(builder.bitcast(a, integers), integers([0xFFFF] * integers.count))
    high = builder.shl(builder.bitcast(b, integers), integers([16] * integers.count))
    return builder.bitcast(builder.or_(low, high), a.type)


@_instruction()
def add_pair_products(builder: Any, total: Any, a: Any, b: Any) -> Any:
    """Add each lane's dot product of two pairs to its integer ``total``.

    The same sum is spelt in two ways, since LLVM finds x86's instruction for pairs only in the
    first, and Arm's widening multiplication only in the second.
    """
    width = total.type.count
    integers = ir.VectorType(_INT32, width)
    a = builder.bitcast(a, ir.VectorType(_INT16, 2 * width))
    b = builder.bitcast(b, a.type)

    def multiply(one: Any, other: Any) -> Any:
        widened = ir.VectorType(_INT32, one.type.count)
        return builder.mul(builder.sext(one, widened), builder.sext(other, widened))

    def every_other(values: Any, first: int) -> Any:
        return builder.shuffle_vector(values, values, integers(list(range(first, 2 * width, 2))))

    if _IS_X86:
        products = multiply(a, b)
        halves = [every_other(products, first) for first in (0, 1)]
    else:
        halves = [multiply(every_other(a, first), every_other(b, first)) for first in (0, 1)]
    sums = builder.add(builder.bitcast(total, integers), builder.add(*halves))
    return builder.bitcast(sums, total.type)


@_instruction()
def to_floats(builder: Any, total: Any) -> Any:
    """The values of an integer ``total``."""
    integers = builder.bitcast(total, ir.VectorType(_INT32, total.type.count))
    return builder.sitofp(integers, total.type)


@_instruction()
def lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_instruction()
def greater(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction(types.float32)
def least_among(builder: Any, a: Any, mask: Any) -> Any:
    """The least of the lanes whose bits are set. None of those may be NaN."""
    width = a.type.count
    bits = builder.trunc(mask, ir.IntType(width))
    is_chosen = builder.bitcast(bits, ir.VectorType(ir.IntType(1), width))
    chosen = builder.select(is_chosen, a, a.type([float("inf")] * width))
    least = _call(builder, f"llvm.vector.reduce.fmin.v{width}f32", ir.FloatType(), chosen)
    least.fastmath.add("nnan")
    return least


@_instruction(types.int64)
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """A mask whose bit ``i`` is set when ``a[i] <= b[i]``."""
    bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(a.type.count))
    return builder.zext(bits, _INT64)


@_instruction(types.int64)
def first_bits(builder: Any, count: Any) -> Any:
    """A mask of the lowest ``count`` bits, or of all 64."""
    short = builder.not_(builder.shl(_INT64(-1), count))
    return builder.select(builder.icmp_signed("<", count, _INT64(64)), short, _INT64(-1))


@_instruction(types.int64)
def lowest_bit(builder: Any, mask: Any) -> Any:
    return builder.cttz(mask, cgutils.false_bit)


@_instruction(types.int64)
def without_lowest(builder: Any, mask: Any) -> Any:
    return builder.and_(mask, builder.sub(mask, _INT64(1)))


@_instruction(types.int64)
def bit_count(builder: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


@_instruction(types.int64)
def atomic_add(builder: Any, counter: Any, count: Any) -> Any:
    """Add to ``counter[0]``, safely among threads, and return what it held."""
    return builder.atomic_rmw("add", counter, count, "monotonic")
