"""The compiled forms of the functions in `machine`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, overload

from stream_nb.kernels import machine

_overload: Any = overload
_intrinsic: Any = intrinsic
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def _load(_typing: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], _I64.as_pointer()), align=1)

    return types.uint64(types.intp), generate


def _store(_typing: Any, address: Any, bits: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        builder.store(arguments[1], builder.inttoptr(arguments[0], _I64.as_pointer()), align=1)

    return types.void(types.intp, types.uint64), generate


def _count(_typing: Any, bits: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.uint64), generate


def _hint(_typing: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], kind)
        builder.call(function, [pointer, _I32(0), _I32(3), _I32(1)])  # read, keep, data

    return types.void(types.intp), generate


load, store, count, hint = map(_intrinsic, (_load, _store, _count, _hint))


def _eight_bytes(letters: Any, place: Any) -> Any:
    if not 0 <= place <= len(letters) - 8:
        raise IndexError
    return load(letters.ctypes.data + place)


def _put_eight_bytes(letters: Any, place: Any, bits: Any) -> None:
    if not 0 <= place <= len(letters) - 8:
        raise IndexError
    store(letters.ctypes.data + place, bits)


def _trailing_zeros(bits: Any) -> Any:
    return count(bits)


def _prefetch(array: Any, place: Any) -> None:
    hint(array.ctypes.data + place * array.strides[0])


_INLINED: dict[str, Any] = {"strict": False, "jit_options": {"forceinline": True, "_nrt": False}}
_overload(machine.eight_bytes, **_INLINED)(lambda letters, place: _eight_bytes)
_overload(machine.put_eight_bytes, **_INLINED)(lambda letters, place, bits: _put_eight_bytes)
_overload(machine.trailing_zeros, **_INLINED)(lambda bits: _trailing_zeros)
_overload(machine.prefetch, **_INLINED)(lambda array, place: _prefetch)
