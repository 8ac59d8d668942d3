"""The choice from measured times, on times that the test makes up."""

import pytest

from launchopt.placement.ledger import Ledger

MEGABYTE = 1 << 20


@pytest.fixture
def reopen(request):
    def ledger(old=None):
        if old:
            old.save()
        return Ledger(request.node.name, [1, 1], advised=False)

    return ledger


def measured(reopen, host, device, size=MEGABYTE):
    ledger = reopen()
    for site in range(2):
        ledger.ran_on_host(site, 100, 100 * host[site])
        for _ in range(100):
            ledger.ran_on_device(site, device[site], size, True)
    return reopen(ledger)


def test_a_trial_waits_until_the_host_has_run_long_enough_across_runs(reopen):
    ledger = reopen()
    for _ in range(3):
        assert not ledger.choose(False)
        ledger.ran_on_host(0, 10, 5.0)
        ledger = reopen(ledger)
    assert ledger.choose(False) == {0}


def test_a_losing_trial_ends_and_is_not_repeated(reopen):
    ledger = reopen()
    ledger.ran_on_host(0, 1000, 20.0)
    assert ledger.choose(True) == {0}
    calls = next(n for n in range(1, 1000) if ledger.ran_on_device(0, 0.1, MEGABYTE, True))
    assert calls < 10 and not ledger.choose(True) and not reopen(ledger).choose(False)


def test_each_region_goes_where_it_is_faster(reopen):
    assert measured(reopen, [0.1, 0.01], [0.01, 0.05]).choose(False) == {0}


def test_a_slightly_slower_region_stays_with_its_data(reopen):
    assert measured(reopen, [0.1, 0.001], [0.01, 0.002], 100 * MEGABYTE).choose(False) == {0, 1}


def test_a_gain_must_pay_for_opening_the_device(reopen):
    ledger = measured(reopen, [0.002, 0.002], [0.001, 0.001])
    assert not ledger.choose(False)
    assert ledger.choose(True) == {0, 1}
