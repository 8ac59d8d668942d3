"""A quick run of the generated kernels. `python tests/differential.py` makes a long one."""

import pytest
from differential import run_seed


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_generated_kernels_give_stock_bits():
    # Seed 2 gives PoCL 7.1 a GPU-style choice between two bodies, which it miscompiles.
    outcomes = [run_seed(seed) for seed in range(3, 23)]
    assert outcomes.count("merged") > len(outcomes) / 2, outcomes
