"""Programs that set traps print the same as stock. ALL_HAZARDS=1 runs every one of them."""

import os

from programs.user import PROGRAMS

QUICK = [
    "same_buffer_twice",
    "equal_scalars_different_bits",
    "set_arg_state",
    "printf_once",
    "launch_errors",
    "user_event_across_queues",
]


def test_stock_sync_and_warm_agree(user):
    user.restore_vectorizer()
    program = PROGRAMS / "hazards.py", *([] if os.environ.get("ALL_HAZARDS") else QUICK)
    stock = user.python(*program, LAUNCHOPT=None).out
    assert " error " not in stock
    for mode in ("sync", "cached"):
        outcome = user.python(*program, MODE=mode)
        assert outcome.out == stock
        assert outcome.specialized > 0
