"""The inner loops of mixing, as LLVM vector code, which numba can't express.

A strip is a few vector registers of one output. It stays in registers while every term is added.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

from llvmlite import ir

from codedcast.fields.kernels.processor import counted_loop, stack_variable

Value = Any
I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class Operands(NamedTuple):
    """All are int64. A term is a vector's index, its weight, and weight · 2^32 modulo a prime."""

    target: Value
    source: Value
    stride: Value
    terms: Value
    count: Value
    fresh: Value
    modulus: Value
    table: Value


class Strip(ABC):
    """Emits `target += Σ weight · vector` for one strip, with registers of `width` bytes."""

    lane_bytes: ClassVar[int | None] = None
    registers: ClassVar[int] = 4
    """A power of two, so that strips fill a block."""

    def __init__(self, width: int, itemsize: int) -> None:
        self.width, self.itemsize = width, itemsize
        self.lanes = width // (self.lane_bytes or itemsize)
        self.size = self.registers * self.lanes * itemsize
        self.stored = ir.VectorType(ir.IntType(8 * itemsize), self.lanes)

    def emit(self, builder: ir.IRBuilder, operands: Operands) -> None:
        self.builder, self.given = builder, operands
        before = self.zeros(self.stored)
        with builder.if_then(builder.icmp_signed("==", operands.fresh, I64(0))):
            for slot, value in zip(before, self.read(operands.target), strict=True):
                builder.store(value, slot)
        after = self.mixed([builder.load(slot) for slot in before])
        for register, value in enumerate(after):
            offset = register * self.lanes * self.itemsize
            builder.store(value, self.pointer(operands.target, offset, self.stored), align=1)

    @abstractmethod
    def mixed(self, before: Sequence[Value]) -> list[Value]:
        """Give the registers' values with all terms added."""

    @contextmanager
    def each_term(self) -> Iterator[tuple[Value, Value, Value]]:
        """Loop over the address, weight and shifted weight of every term."""
        b, given = self.builder, self.given
        with counted_loop(b, given.count) as loop:
            term = b.add(given.terms, b.mul(loop.index, I64(24)))
            index, weight, shifted = (self.load(term, offset, I64) for offset in (0, 8, 16))
            yield b.add(given.source, b.mul(index, given.stride)), weight, shifted

    def pointer(self, address: Value, offset: int, kind: ir.Type) -> Value:
        return self.builder.inttoptr(self.builder.add(address, I64(offset)), kind.as_pointer())

    def load(self, address: Value, offset: int, kind: ir.Type) -> Value:
        return self.builder.load(self.pointer(address, offset, kind), align=1)

    def read(self, address: Value) -> list[Value]:
        offsets = range(0, self.size, self.lanes * self.itemsize)
        return [self.load(address, offset, self.stored) for offset in offsets]

    def variable(self, initial: Value) -> Value:
        return stack_variable(self.builder, initial)

    def zeros(self, kind: ir.Type) -> list[Value]:
        return [self.variable(kind(None)) for _ in range(self.registers)]

    def repeat(self, vector: Value, lanes: int) -> Value:
        order = ir.VectorType(I32, lanes)([lane % vector.type.count for lane in range(lanes)])
        return self.builder.shuffle_vector(vector, vector, order)

    def splat(self, scalar: Value) -> Value:
        single = self.builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, I32(0))
        return self.repeat(single, self.lanes)

    def xor_into(self, slots: Sequence[Value], values: Sequence[Value]) -> None:
        for slot, value in zip(slots, values, strict=True):
            self.builder.store(self.builder.xor(self.builder.load(slot), value), slot)

    def instruction(self, name: str, *arguments: Value) -> Value:
        kind = ir.FunctionType(self.stored, [argument.type for argument in arguments])
        function = self.builder.module.declare_intrinsic(f"llvm.x86.{name}", fnty=kind)
        return self.builder.call(function, arguments)


class Horner(Strip):
    """Any binary field on any processor. For each bit of the weights: double, then add."""

    registers = 8

    def mixed(self, before: Sequence[Value]) -> list[Value]:
        b, top = self.builder, 8 * self.itemsize - 1
        polynomial = self.splat(b.trunc(self.given.modulus, self.stored.element))
        used = self.variable(I64(0))
        with self.each_term() as (_, weight, _):
            b.store(b.or_(b.load(used), weight), used)
        bits = b.sub(I64(64), b.ctlz(b.load(used), ir.IntType(1)(0)))
        sums = self.zeros(self.stored)
        with counted_loop(b, bits) as loop:
            bit = b.shl(I64(1), b.sub(b.sub(bits, I64(1)), loop.index))
            for slot in sums:
                value = b.load(slot)
                carry = b.and_(b.ashr(value, self.stored(top)), polynomial)
                b.store(b.xor(b.add(value, value), carry), slot)
            with (
                self.each_term() as (address, weight, _),
                b.if_then(b.icmp_signed("!=", b.and_(weight, bit), I64(0))),
            ):
                self.xor_into(sums, self.read(address))
        self.xor_into(sums, before)
        return [b.load(slot) for slot in sums]


class _Lookup(Strip):
    """GF(2^8) through a table with 40 bytes for each weight: see `mixing._byte_table`."""

    def mixed(self, before: Sequence[Value]) -> list[Value]:
        b = self.builder
        sums = self.zeros(self.stored)
        self.xor_into(sums, before)
        with self.each_term() as (address, weight, _):
            entry = b.add(self.given.table, b.mul(weight, I64(40)))
            self.xor_into(sums, self.products(entry, self.read(address)))
        return [b.load(slot) for slot in sums]

    @abstractmethod
    def products(self, entry: Value, values: Sequence[Value]) -> list[Value]: ...

    def tiled(self, entry: Value, offset: int, size: int) -> Value:
        return self.repeat(self.load(entry, offset, ir.VectorType(I8, size)), self.lanes)


class Affine(_Lookup):
    """GFNI applies a weight as an 8 × 8 matrix of bits."""

    registers = 8

    def products(self, entry: Value, values: Sequence[Value]) -> list[Value]:
        name, matrix = f"vgf2p8affineqb.{8 * self.width}", self.tiled(entry, 32, 8)
        return [self.instruction(name, value, matrix, I8(0)) for value in values]


class Shuffle(_Lookup):
    """pshufb looks up the products of both halves of a byte."""

    def products(self, entry: Value, values: Sequence[Value]) -> list[Value]:
        b = self.builder
        name = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}[self.width]
        low, high = self.tiled(entry, 0, 16), self.tiled(entry, 16, 16)
        return [
            b.xor(
                self.instruction(name, low, b.and_(value, self.stored(15))),
                self.instruction(name, high, b.lshr(value, self.stored(4))),
            )
            for value in values
        ]


class Limbs(Strip):
    """Any prime on any processor, by 32-bit products and one reduction for all terms.

    Elements are cut into halves of 32 bits and weights into limbs of 21, so a 64-bit lane holds
    a thousand products. The quotient by the prime is small enough to find in floating point.
    """

    lane_bytes = 8
    _LIMB_BITS = 21

    def mixed(self, before: Sequence[Value]) -> list[Value]:
        b, wide = self.builder, ir.VectorType(I64, self.lanes)
        shifts = range(0, min(8 * self.itemsize, 62), self._LIMB_BITS)
        sums = [self.zeros(wide) for _ in shifts]
        for slot, value in zip(sums[0], before, strict=True):
            b.store(b.zext(value, wide), slot)
        with self.each_term() as (address, weight, shifted):
            values = [b.zext(value, wide) for value in self.read(address)]
            halves = [(weight, [b.and_(value, wide(2**32 - 1)) for value in values])]
            if self.itemsize == 8:
                halves.append((shifted, [b.lshr(value, wide(32)) for value in values]))
            for factor, pieces in halves:
                for shift, slots in zip(shifts, sums, strict=True):
                    limb = b.lshr(self.splat(factor), wide(shift))
                    limb = b.and_(limb, wide(2**self._LIMB_BITS - 1))
                    for slot, piece in zip(slots, pieces, strict=True):
                        b.store(b.add(b.load(slot), b.mul(limb, piece)), slot)
        return [self._reduced(shifts, slots) for slots in zip(*sums, strict=True)]

    def _reduced(self, shifts: Sequence[int], slots: Sequence[Value]) -> Value:
        b, double = self.builder, ir.DoubleType()
        wide, floats = ir.VectorType(I64, self.lanes), ir.VectorType(double, self.lanes)
        wrapped, quotient = wide(None), floats(-0.0)
        for shift, slot in zip(shifts, slots, strict=True):
            part = b.load(slot)
            scale = b.fdiv(double(2.0**shift), b.sitofp(self.given.modulus, double))
            wrapped = b.add(wrapped, b.shl(part, wide(shift)))
            quotient = b.fadd(quotient, b.fmul(b.uitofp(part, floats), self.splat(scale)))
        # Adding 2^52 leaves the nearest integer in a float's low bits.
        nearest = b.and_(b.bitcast(b.fadd(quotient, floats(2.0**52)), wide), wide(2**52 - 1))
        prime = self.splat(self.given.modulus)
        rest = b.sub(wrapped, b.mul(nearest, prime))
        negative = b.icmp_signed("<", rest, wide(None))
        return b.trunc(b.select(negative, b.add(rest, prime), rest), self.stored)


class Doubles(Strip):
    """Small primes on any processor. A double holds the sum of 16 products exactly."""

    LARGEST_ORDER = 1 << 24
    lane_bytes = 8
    registers = 8

    def mixed(self, before: Sequence[Value]) -> list[Value]:
        b, double = self.builder, ir.DoubleType()
        words, floats = ir.VectorType(I32, self.lanes), ir.VectorType(double, self.lanes)

        def widened(value: Value) -> Value:
            return b.sitofp(b.zext(value, words), floats)

        sums = [self.variable(widened(value)) for value in before]
        with self.each_term() as (address, weight, _):
            factor = self.splat(b.sitofp(weight, double))
            for slot, value in zip(sums, self.read(address), strict=True):
                product = b.fmul(widened(value), factor, flags=["contract"])
                b.store(b.fadd(b.load(slot), product, flags=["contract"]), slot)
        modulus = b.sitofp(self.given.modulus, double)
        prime, inverse = self.splat(modulus), self.splat(b.fdiv(double(1), modulus))
        results = []
        for total in map(b.load, sums):
            # Adding 2^52 rounds to the nearest integer.
            quotient = b.fsub(b.fadd(b.fmul(total, inverse), floats(2.0**52)), floats(2.0**52))
            rest = b.fsub(total, b.fmul(quotient, prime))
            rest = b.select(b.fcmp_ordered("<", rest, floats(0.0)), b.fadd(rest, prime), rest)
            results.append(b.trunc(b.fptosi(rest, words), self.stored))
        return results


STRIPS: dict[str, type[Strip]] = {
    "affine": Affine,
    "shuffle": Shuffle,
    "horner": Horner,
    "limbs": Limbs,
    "doubles": Doubles,
}
