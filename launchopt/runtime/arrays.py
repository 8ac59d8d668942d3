"""Remembers what `pyopencl.array` works out anew for each operation: types, layouts and kernels.

On small arrays Python is the limit, and this wins back the time that watching a launch takes.
Every answer is one that pyopencl gave before, and whatever is unusual goes to pyopencl each time.
"""

from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import numpy as np
import pyopencl as cl
lazy from pyopencl import array
lazy from pyopencl.characterize import has_double_support

_MOST_LAYOUTS = 4096
_RUNS = "_launchopt_runs"  # on a queue
_GROUP_SIZE = cl.kernel_work_group_info.WORK_GROUP_SIZE
_PARAMETERS = (
    "self cq shape dtype order allocator data offset strides events"
    " _flags _fast _size _context _queue"
)
_NAMES_IN_NEW_LIKE_ME = "dtype strides flags queue __class__ shape allocator size context"
_NAMES_IN_RUNNER = (
    "isinstance Array cast pop queue _get_sizes get_work_group_info cl kernel_work_group_info"
    " WORK_GROUP_SIZE device size ARRAY_KERNEL_EXEC_HOOK"
)
# Their kernels depend on nothing but the types, shapes and contexts of their operands.
_RUNNERS = "_axpbyz _axpbz _elwise_multiply _div _rdiv_scalar _abs _fill _pow_scalar _copy".split()
_CODES = "?bBhHiIlLqQefdFD"
# These live as long as numpy does, so their ids are safe as keys.
_DTYPES = {id(np.dtype(code)) for code in _CODES}
_KINDS = _DTYPES | {*map(id, (bool, int, float, complex, *(np.dtype(c).type for c in _CODES)))}
_SCALARS = {float, complex, *(np.dtype(code).type for code in _CODES)}  # an int's size matters


def _remembering(result_type: Callable[..., Any], kinds: set[int]) -> Callable[..., Any]:
    known: dict[tuple[int, int], tuple[Any, bool]] = {}
    plain = array.Array

    def remembered(left: Any, right: Any, queue: Any) -> Any:
        key = (
            id(left.dtype if type(left) is plain else type(left)),
            id(right.dtype if type(right) is plain else type(right)),
        )
        result, double = known.get(key, (None, False))
        if result is None or queue is None or (double and not has_double_support(queue.device)):
            result = result_type(left, right, queue)
            if kinds.issuperset(key) and has_double_support(queue.device):  # else it was narrowed
                known[key] = result, result.char in "dD"
        return result

    return remembered


def _remembering_kernels(run: Any) -> Callable[..., Any]:
    module, plain = array, array.Array

    @wraps(run)
    def remembered(out: Any, *args: Any, **named: Any) -> Any:
        if type(out) is not plain or module.ARRAY_KERNEL_EXEC_HOOK or named.keys() - {"queue"}:
            return run(out, *args, **named)
        key = [run, out.dtype, out.shape, out.context, out.flags.forc]
        for each in args:
            if (kind := type(each)) is plain:
                key += each.dtype, each.shape, each.context
            elif kind in _SCALARS:
                key.append(kind)
            else:
                return run(out, *args, **named)
        queue: Any = named["queue"] if named and named["queue"] is not None else out.queue
        try:
            kernel, sizes, local = queue._launchopt_runs[(*key,)]
        except AttributeError, KeyError:
            event = run(out, *args, **named)
            kernel, known = run.__wrapped__(out, *args), vars(queue).setdefault(_RUNS, {})
            most = kernel.get_work_group_info(_GROUP_SIZE, queue.device)
            if len(known) < _MOST_LAYOUTS:
                known[(*key,)] = kernel, *out._get_sizes(queue, most)
            return event
        return kernel(queue, sizes, local, out, *args, out.size)

    return remembered


def _patch_constructors() -> None:
    plain: Any = array.Array
    construct, like = plain.__init__, plain._new_like_me
    layouts: dict[tuple[Any, ...], tuple[Any, ...]] = {}

    @wraps(construct)
    def __init__(
        self: Any, cq: Any, shape: Any, dtype: Any, order: Any = "C", allocator: Any = None,
        data: Any = None, offset: Any = 0, strides: Any = None, events: Any = None,
        _flags: Any = None, _fast: Any = False, _size: Any = None, _context: Any = None,
        _queue: Any = None,
    ) -> None:  # fmt: skip
        key = None
        usual = (cq is None or type(cq) is cl.CommandQueue) and type(order) is str
        if usual and not _fast and id(dtype) in _KINDS and _are_ints(shape, strides):
            key = shape, id(dtype), order, strides
        if key in layouts:
            (shape, dtype, strides, _size), _fast = layouts[key], True
            if cq is not None:
                cq, _context, _queue = None, cq.context, cq
        construct(
            self, cq, shape, dtype, order, allocator, data, offset, strides, events,
            _flags, _fast, _size, _context, _queue,
        )  # fmt: skip
        if key and not _fast and len(layouts) < _MOST_LAYOUTS:
            layouts[key] = self.shape, self.dtype, self.strides, self.size

    def _new_like_me(self: Any, dtype: Any = None, queue: Any = None) -> Any:
        same = dtype is None or dtype is self.dtype
        if not (same and type(self) is plain and plain.__init__ is __init__):
            return like(self, dtype, queue)
        construct(
            new := object.__new__(plain), None, self.shape, self.dtype, "C", self.allocator, None,
            0, self.strides, None, self.flags, True, self.size, self.context, queue or self.queue,
        )  # fmt: skip
        return new

    plain.__init__, plain._new_like_me = __init__, _new_like_me


def _are_ints(shape: Any, strides: Any) -> bool:
    """8.0 and `True` equal integers as keys, but pyopencl treats them otherwise."""
    shape, strides = (shape,) if type(shape) is int else shape, () if strides is None else strides
    return type(shape) is type(strides) is tuple and {int}.issuperset(map(type, shape + strides))


def _is_known(module: Any) -> bool:
    """Another release of pyopencl may do more in the places that this file takes short cuts by."""
    try:
        code, like = module.Array.__init__.__code__, module.Array._new_like_me.__code__
        defaults = module._get_broadcasted_binary_op_result.__defaults__
        runners = {" ".join(getattr(module.Array, name).__code__.co_names) for name in _RUNNERS}
        return (
            runners == {_NAMES_IN_RUNNER}
            and " ".join(code.co_varnames[: code.co_argcount]) == _PARAMETERS
            and " ".join(like.co_names) == _NAMES_IN_NEW_LIKE_ME
            and defaults == (module._get_common_dtype,)
            and callable(module._get_truedivide_dtype)
        )
    except AttributeError:
        return False


@cache
def install() -> None:
    module: Any = array
    if not _is_known(module):
        return
    common = _remembering(module._get_common_dtype, _KINDS)
    module._get_common_dtype = common
    module._get_broadcasted_binary_op_result.__defaults__ = (common,)
    # A division by a scalar is tried on its value, which may warn.
    module._get_truedivide_dtype = _remembering(module._get_truedivide_dtype, _DTYPES)
    _patch_constructors()
    for name in _RUNNERS:
        setattr(module.Array, name, staticmethod(_remembering_kernels(getattr(module.Array, name))))
