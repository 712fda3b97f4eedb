"""The `llvm.prefetch` intrinsic, which Numba does not expose."""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray


def _define_prefetch(typing_context: Any, array: Any, index: Any) -> tuple[Any, Any]:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        int32 = ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, int32, int32, int32])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [cgutils.voidptr_t], function_type)
        read_access, max_locality, data_cache = int32(0), int32(3), int32(1)
        builder.call(hint, [address, read_access, max_locality, data_cache])

    return types.void(array, types.intp), generate_code


prefetch = cast(Callable[[NDArray[Any], int], None], intrinsic(_define_prefetch))
"""Start loading `array[index]`, so that the cache misses of scattered rows overlap."""
