from math import prod

import pytest

from launchopt.compiler.summary import Traits
from launchopt.tuning.strategy import Space, candidates


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize(("narrow", "floats"), [(False, 32 * 16), (True, 16 * 8)])
def test_the_first_tile_leaves_half_the_registers_free(narrow, floats, strided):
    traits = Traits(40, 4000.0, True, (0.0, 9.0), (9.0, 9.0), strided)
    first = next(candidates(Space((2048, 2048, 1), False, 2, False, traits, narrow), []))
    assert floats // 4 <= prod(first.tile) <= floats // 2


@pytest.mark.parametrize("narrow", [False, True])
def test_a_kernel_that_gathers_along_both_dimensions_gets_a_square_tile(narrow):
    traits = Traits(40, 40.0, False, (2.0, 2.0), (0.0, 0.0), False)
    guesses = candidates(Space((2048, 2048, 1), False, 2, False, traits, narrow), [])
    assert any(plan.tile[0] == plan.tile[1] >= 8 for plan in guesses)
