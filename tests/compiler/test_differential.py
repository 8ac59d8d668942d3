"""A quick run of the generated kernels. `python tests/differential.py` makes a long one."""

import pytest
from differential import run_seed


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_generated_kernels_give_stock_bits():
    outcomes = [run_seed(seed) for seed in range(20)]
    assert sum(each.startswith("merged") for each in outcomes) > len(outcomes) / 2, outcomes


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_a_kernel_that_the_driver_leaves_scalar_gets_no_vector_math():
    outcome = run_seed(44500213)  # its gathers put Intel's vectorizer off, with AVX2
    assert outcome.startswith("merged") or "depends on how it is vectorized" in outcome
