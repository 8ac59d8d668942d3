"""On a Dask cluster that each test starts on this machine."""

import os
import socket
import subprocess
import sys
import threading

import psutil
import pytest

from launchopt import offline

distributed = pytest.importorskip("distributed")


@pytest.fixture
def cluster(tmp_path):
    """Starts a worker with the given environment, and returns its process."""
    local = dict(host="127.0.0.1", dashboard_address="127.0.0.1:0", protocol="tcp://")
    processes = []
    with distributed.LocalCluster(n_workers=0, processes=False, **local) as cluster:

        def start(**variables):
            options = "--no-nanny --no-dashboard --nthreads 1 --host 127.0.0.1".split()
            options += "--dashboard-address", "127.0.0.1:0", "--local-directory", tmp_path
            command = sys.executable, "-m", "distributed.cli.dask_worker", start.address, *options
            environment = os.environ | variables
            processes.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
            return processes[-1]

        start.address, start.wait = cluster.scheduler_address, cluster.wait_for_workers
        yield start
        for process in processes:
            process.kill()
            process.wait()


def test_a_lost_worker_costs_no_trial(cluster, recording, caplog):
    workers, (stir,) = [cluster(), cluster()], offline.load(recording, "stir")
    cluster.wait(2, timeout=120)

    def watch(tuning):
        if tuning.count == 2 and len(workers) == 2:
            (busy,) = (each for each in workers if psutil.Process(each.pid).children())
            workers.remove(busy)
            threading.Timer(0.02, busy.kill).start()

    with offline.Cluster(cluster.address) as place:
        assert place.slots == 1  # both reach the same device
        tuning = offline.tune(stir, place, trials=6, restart=True, watch=watch)
    assert "lost the worker" in caplog.text and tuning.count == 6 and tuning.cached
    assert not any(trial.status in ("failed", "wrong") for trial in tuning.trials)
    assert not psutil.Process(workers[0].pid).children()


def test_like_devices_share_the_trials(cluster, user, recording, device):
    if "Portable" not in device.id.driver or device.id.units == 1:
        pytest.skip("only PoCL can make up more devices")
    like, unlike = cluster(POCL_DEVICES="cpu cpu"), cluster(POCL_CPU_MAX_CU_COUNT="1")
    cluster.wait(2, timeout=120)
    command = "tune", recording, "-kstir", "--trials=6", "--restart", "--scheduler", cluster.address
    entry = "import sys; from launchopt.cli.main import main; sys.exit(main())"
    process, most = user.start("-c", entry, *command, LAUNCHOPT=None), [0, 0]
    while process.poll() is None:
        now = (len(psutil.Process(each.pid).children()) for each in (like, unlike))
        most = list(map(max, most, now, strict=True))
        threading.Event().wait(0.1)
    out, err = process.communicate()
    assert (process.returncode, err, most) == (0, "", [2, 0])
    assert "2 of them" in out and "6 trials" in out
    assert "stir" in user.command("cache", "list").out


def test_no_scheduler():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(offline.Error, match="cannot reach a Dask scheduler"):
            offline.Cluster(f"tcp://127.0.0.1:{unused.getsockname()[1]}", timeout=0.2)
