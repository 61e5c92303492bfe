import csv
import json
import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import unbend
from unbend import AGMPNN, MPM, Capture, UnbendError, plants, waveforms
from unbend.report import comparison as report
from unbend.studies import compare as study
from unbend.studies.comparison import Comparison, Trial
from unbend.studies.trials import Figures, Variant
from unbend.studies.workers import Pool, open_pool

X = waveforms.ofdm(4096, 100e6, 20e6).samples
SMALL = [MPM(3, 4), AGMPNN(2, 2, 2)]


def capture(level=1.0, receiver=1.0, rate=100e6):
    return Capture(level * X, receiver * plants.amplifier("saleh")(level * X), rate)


def reached(comparison):
    return [(*trial[:3], replace(trial.figures, seconds=0)) for trial in comparison.trials]


@pytest.fixture
def in_process(monkeypatch):
    """Trials on one thread, which spares starting processes."""

    @contextmanager
    def one_thread(workers, scheduler):
        with ThreadPoolExecutor(1) as executor:
            yield Pool(executor.submit, lambda: 1)

    monkeypatch.setattr(study, "open_pool", one_thread)


def test_a_trial_is_the_fit_with_the_same_settings(in_process, tmp_path):
    result = unbend.compare(capture(), ["MPM", SMALL[1]], budgets=24, seeds=[3], store=tmp_path)
    fits = [
        unbend.fit(capture(), "mpm", budget=24, seed=3),
        unbend.fit(capture(), SMALL[1], seed=3),
    ]
    for trial, fit in zip(result.trials, fits, strict=True):
        assert trial.figures.nmse_db == fit.metrics["nmse_db"]
        assert trial.figures.operations == fit.model.cost.operations
        np.testing.assert_array_equal(unbend.load(trial.model_file)(X), fit.model(X))


def test_taps_give_consecutive_lags_with_the_look_ahead(in_process):
    result = unbend.compare(capture(), "mpm", taps=[1, 4], lookahead=1, seeds=1)
    assert [trial.variant.model for trial in result.trials] == [MPM(1), MPM([-1, 0, 1, 2])]


def test_an_interrupted_run_resumes_and_nothing_stale_is_reused(in_process, tmp_path):
    def interrupt(stage, done):
        if done:
            raise KeyboardInterrupt

    def resumed(one, role="behavioral", **options):
        result = unbend.compare({"pa": one}, SMALL, seeds=1, role=role, store=tmp_path, **options)
        return [trial.resumed for trial in result.trials]

    with pytest.raises(KeyboardInterrupt):
        resumed(capture(), progress=interrupt)
    assert sorted(resumed(capture())) == [False, True]
    assert resumed(capture()) == [True, True]
    for file in tmp_path.glob("*.json"):
        file.write_text(file.read_text()[:20])
    assert resumed(capture()) == [False, False]
    assert resumed(capture(0.9)) == [False, False]
    assert resumed(capture(rate=50e6)) == [False, False]
    assert resumed(capture(), role="equalizer") == [False, False]


def test_failures_are_noted_and_the_rest_go_on(in_process, tmp_path):
    unrelated = Capture(X, waveforms.ofdm(4096, 100e6, 20e6, seed=1).samples)
    captures = {"gone": tmp_path / "gone.npz", "unrelated": unrelated, "good": capture()}
    result = unbend.compare(captures, [MPM(3, 4), MPM(200, 10)])
    assert [trial.figures is not None for trial in result.trials] == [0, 0, 0, 0, 1, 0]
    assert "does not exist" in result.trials[0].error
    assert "too few" in result.trials[-1].error


def test_a_dead_process_fails_only_its_own_job():
    jobs = [
        ("before", partial(abs, -1)),
        ("dies", partial(os._exit, 1)),
        ("after", partial(abs, -2)),
    ]
    with open_pool(1) as pool:
        outcomes = dict(pool.run(jobs))
    assert "died" in outcomes.pop("dies")
    assert outcomes == {"before": 1, "after": 2}


def test_few_captures_are_in_memory_at_a_time(in_process):
    alive, counts = weakref.WeakSet(), []

    def read(level):
        alive.add(one := capture(level))
        counts.append(len(alive))
        return one

    result = unbend.compare(
        [partial(read, 1 - k / 20) for k in range(10)], MPM(1, 3), role="behavioral"
    )
    assert max(counts) <= 4
    assert len({crossing.fitted_on for crossing in result.crossings}) == 8
    assert len({crossing.scored_on for crossing in result.crossings}) == 10


@pytest.mark.parametrize("role", ["predistorter", "equalizer", "behavioral"])
def test_a_model_carries_down_in_power_but_not_up_whatever_the_receiver(in_process, role):
    # The amplifier has no memory, so the curve learned at full drive holds at any lower one,
    # given orders enough that its misfit is below the noise there too.
    low = capture(0.4, receiver=-300j)
    late = np.fft.ifft(np.fft.fft(low.y) * np.exp(-2j * np.pi * 7.3 * np.fft.fftfreq(len(X))))
    captures = {"high": capture(), "low": replace(low, y=late)}
    result = unbend.compare(captures, MPM(1, 12, "all"), role=role)
    scores = {(c.fitted_on, c.scored_on): c.nmse_db for c in result.crossings}
    for trial in result.trials:
        own = scores[trial.capture, trial.capture]
        assert own == pytest.approx(trial.figures.nmse_db, abs=0.5)
    assert scores["high", "low"] < scores["low", "low"] + 3 < -45
    assert scores["low", "high"] > -25
    assert result.levels_db["high"] - result.levels_db["low"] == pytest.approx(7.96, abs=0.01)


def test_a_model_is_not_scored_at_another_sample_rate(in_process):
    result = unbend.compare([capture(), capture(rate=50e6)], MPM(1, 3))
    for crossing in result.crossings:
        assert (crossing.nmse_db is None) == (crossing.fitted_on != crossing.scored_on)


@given(st.lists(st.tuples(st.integers(1, 9), st.integers(-9, -1)), min_size=1, unique=True))
def test_the_front_is_what_nothing_dominates(points):
    trials = tuple(
        Trial("pa", Variant("gmp", n + 1), 0, Figures("", cost, 0, error, *[0] * 4, None, 0, 0))
        for n, (cost, error) in enumerate(points)
    )
    front = [(s.parameters, s.nmse_db) for s in Comparison("predistorter", trials).front()]
    best = [p for p in points if not any(q != p and q[0] <= p[0] and q[1] <= p[1] for q in points)]
    assert front == sorted(best)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"models": "gru"}, "no model 'gru'"),
        ({"budgets": [0]}, "budget"),
        ({"seeds": 0}, "seeds"),
        ({"models": "ann", "taps": 3}, "no taps"),
        ({"models": []}, "nothing to compare"),
        ({"role": "filter"}, "no role"),
        ({"workers": 0}, "workers"),
    ],
)
def test_bad_settings_are_refused_before_any_work(options, cause):
    with pytest.raises(UnbendError, match=cause):
        unbend.compare(lambda: pytest.fail("the capture was read"), **options)


def test_bare_arrays_are_refused():
    with pytest.raises(UnbendError, match=r"unbend.Capture\(x, y\)"):
        unbend.compare((X, X))


def test_the_command_writes_names_as_text(in_process, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = ["=1+1.npy", "<b>x.npy", "gone.npy"]
    np.save("tx.npy", X)
    for name, drive_db in zip(names, (0, -3), strict=False):
        np.save(name, plants.amplifier(drive_db=drive_db)(X))
    arguments = ("compare", "tx.npy", "--outputs", *names, "--models", "mpm", "--taps", 2, 3)
    assert "2 failed" in run(*arguments).out
    with (tmp_path / "comparison/trials.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [row["capture"] for row in rows[::2]] == ["'=1+1.npy", *names[1:]]
    assert float(rows[0]["nmse_db"]) < float(rows[0]["nmse_before_db"]) < 0
    page = (tmp_path / "comparison" / report.FILES[-1]).read_text()
    assert "&lt;b&gt;x.npy" in page and "<b>" not in page

    pair = run("compare", "tx.npy", names[0], "--models", "mpm", "--taps", 2, "--json")
    assert json.loads(pair.out)["trials"][0]["nmse_db"] == pytest.approx(
        float(rows[0]["nmse_db"]), abs=1e-4
    )
    assert "--outputs" in run("compare", "tx.npy", *names).err
    assert "Every trial failed" in run("compare", "gone.npy").err


def test_a_script_needs_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import unbend\n"
        "print('started')\n"
        "x = unbend.waveforms.ofdm(4096, 100e6, 20e6).samples\n"
        "capture = unbend.Capture(x, unbend.plants.amplifier()(x))\n"
        "print(unbend.compare(capture, unbend.MPM(), seeds=1).failures)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=300)
    assert (done.stdout.split(), done.stderr) == (["started", "[]"], "")


@pytest.fixture
def cluster(tmp_path):
    """A scheduler's address, and two workers that each have a folder of their own."""
    distributed = pytest.importorskip("distributed")
    processes = []

    def start(name, *arguments):
        (folder := tmp_path / f"{name}{len(processes)}").mkdir()
        command = [sys.executable, "-m", "dask", name, *arguments, "--host", "127.0.0.1"]
        quiet = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command + quiet, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0", "--scheduler-file", file := tmp_path / "scheduler.json")
        for _ in range(2):
            start("worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny")
        with distributed.Client(scheduler_file=file, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
            yield client, {process.pid: process for process in processes[1:]}
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_results_although_a_worker_is_killed(cluster):
    client, workers = cluster
    captures = {"high": capture(), "low": capture(0.5)}
    pids, killed = client.run(os.getpid), []

    def kill_a_busy_worker(stage, done):
        busy = done > 0.1 and not killed and [w for w, jobs in client.processing().items() if jobs]
        if busy:
            workers[pids[busy[0]]].kill()
            killed.append(done)

    settings = {"models": SMALL, "seeds": 3, "role": "equalizer"}
    remote = unbend.compare(
        captures, **settings, scheduler=client.scheduler.address, progress=kill_a_busy_worker
    )
    assert killed[0] < 1 and len(client.nthreads()) == 1
    local = unbend.compare(captures, **settings, workers=1)
    assert reached(remote) == reached(local)
    assert remote.crossings == local.crossings
