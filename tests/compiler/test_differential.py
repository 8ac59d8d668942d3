"""A quick run of the generated kernels. `python tests/differential.py` makes a long one."""

import pytest
from differential import run_seed


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_generated_kernels_give_stock_bits():
    outcomes = [run_seed(seed) for seed in range(20)]
    assert sum(each.startswith("merged") for each in outcomes) > len(outcomes) / 2, outcomes
