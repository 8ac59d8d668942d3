"""Whether a kernel certainly reaches outside a buffer."""

from collections.abc import Mapping

from ..addresses import address_of
from ..errors import Declined
from ..ir.model import Function, Param
from .cfg import Cfg
from .integers import Integers
from .memory import accesses
from .regions import Level


def require_in_bounds(function: Function, sizes: Mapping[str, int]) -> None:
    """Look at the accesses that every work-item makes, at addresses that only its ids decide."""
    cfg = Cfg(function)
    integers = Integers(cfg)
    for block in Level(cfg, cfg.top).spine() if cfg.reducible else ():
        for access in (a for inst in block.insts for a in accesses(inst) if a.size):
            address = address_of(access.address)
            form = integers.form(address.index) + address.constant
            size = sizes.get(getattr(address.base, "name", ""))
            ids = all(isinstance(term, Param) and 0 < term.limit < 1 << 24 for term in form.terms)
            if size is not None and ids and not integers.fits(form, (0, size - access.size)):
                raise Declined("it reaches outside one of its buffers")
