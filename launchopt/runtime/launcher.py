"""Launches a variant in place of the original."""

import threading
from collections.abc import Iterable
from struct import Struct
from typing import Any

import pyopencl as cl

from ..history import Variant
from ..recording import Geometry
from . import stock
from .arguments import Values

_handle_bytes = Struct("P").pack


def extra_argument(name: str, geometry: Geometry) -> bytes:
    """The value of a parameter that the original does not have."""
    return (0 if name == "zero" else geometry.named()[name]).to_bytes(4, "little")


def set_arguments(kernel: cl.Kernel, places: Iterable[tuple[int, int]], values: Values) -> None:
    """`places` pairs each index of `kernel` with one of `values`."""
    items: list[object] = []
    for index, source in places:
        value = values[source]
        if type(value) is bytes:
            items += index, value
        elif isinstance(value, int):
            items += index, _handle_bytes(value)
        else:
            stock.set_arg(kernel, index, value)
    stock.set_many_bytes(kernel, (*items,))


class Launcher:
    """One built variant. Kernels of the same content share it, across threads too."""

    def __init__(self, variant: Variant, kernel: cl.Kernel) -> None:
        self.variant, self._kernel = variant, kernel
        names = list(enumerate(variant.params))
        self._passed = [(index, int(name[1:])) for index, name in names if name[0] == "a"]
        self._extras = [(index, name) for index, name in names if name[0] != "a"]
        self._geometry: Geometry | None = None
        self._lock = threading.Lock()

    def launch(
        self,
        queue: cl.CommandQueue,
        original: cl.Kernel,
        values: Values,
        geometry: Geometry,
        wait_for: Any,
    ) -> Any:
        kernel, set_bytes = self._kernel, stock.set_bytes
        with self._lock:
            set_arguments(kernel, self._passed, values)
            if geometry is not self._geometry:
                for index, name in self._extras:
                    set_bytes(kernel, index, extra_argument(name, geometry))
                self._geometry, self._sizes = (
                    geometry,
                    self.variant.grid.sizes(geometry.global_size),
                )
            if not self.variant.grid.tail:
                return stock.enqueue(queue, kernel, *self._sizes, None, wait_for)
            head, tail = geometry.split(self.variant.grid.tail)
            wait_for = [stock.enqueue(queue, original, *tail.sizes, wait_for)]
            try:
                return stock.enqueue(queue, kernel, *self._sizes, None, wait_for)
            except cl.Error:  # the caller would run the tail a second time
                return stock.enqueue(queue, original, *head.sizes, wait_for)
