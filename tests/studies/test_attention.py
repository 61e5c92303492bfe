import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import unbend
from unbend import AGMPNN, MPM, RVFTDNN, Capture, plants, waveforms
from unbend.learning.records import Problem, Record
from unbend.learning.solvers.adam import segments_of
from unbend.learning.solvers.objective import Objective
from unbend.models.network import Equation
from unbend.report import attention as report
from unbend.studies import attention, attention_claims
from unbend.studies.attention import Level, Plan, Run
from unbend.studies.attention_claims import claims
from unbend.studies.workers import Pool

X = waveforms.ofdm(4096, 100e6, 20e6).samples


@pytest.mark.parametrize("taps", range(4, 11))
def test_the_papers_formula_gives_its_43_l_plus_51(taps):
    assert attention.paper_parameters(taps, 3, 3) == 43 * (taps - 1) + 51


def test_the_published_networks_have_at_most_600_parameters_by_our_count():
    counts = [
        len(Equation(RVFTDNN(taps, hidden), True).starts())
        for table in attention.PUBLISHED_LAYERS.values()
        for taps, hidden in table.items()
    ]
    assert max(counts) == 593


def test_a_batch_of_all_segments_has_the_gradient_of_the_whole():
    x = X[:400].astype(np.complex64)
    equation = Equation(RVFTDNN([-2, 0, 3], (3,)), True)
    rng = np.random.default_rng(0)
    values = {name: rng.normal() for name in equation.starts()}
    problem = Problem((Record(x, x * abs(x), (range(400),)),))
    objective = Objective(equation, problem, values)
    joined = (part[::-1].reshape(1, -1) for part in segments_of(objective, 8))
    batch = objective.batch_gradient(values, *joined) / objective.energy(problem.training)
    whole = objective.normal(values, problem.training, True).gradient
    np.testing.assert_allclose(batch, whole, rtol=1e-3, atol=1e-4)


def test_adam_reaches_the_noise_floor_in_20_to_30_epochs():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 3000)
    clean = np.tanh(1.5 * x)
    noisy = Capture(x, clean + 0.01 * clean.std() * rng.normal(size=len(x)))
    result = unbend.fit(noisy, unbend.ANN((4,)), role="behavioral", solver="adam", align=False)
    assert result.metrics["nmse_db"] == pytest.approx(-40, abs=1.5)
    assert 20 <= result.steps <= 30


@pytest.mark.parametrize(
    ("leads_db", "verdicts"),
    [
        ((1.5, 4.0), ["holds", "holds"]),
        ((1.5, 3.0), ["holds", "holds in part"]),
        ((-1.0, 4.0), ["holds in part", "holds in part"]),
        ((-1.0, 0.1), ["does not hold", "does not hold"]),
    ],
)
def test_verdicts_follow_the_lead_over_the_network(leads_db, verdicts):
    def line(errors, seconds):
        return {at: Run(MPM(), 1, e, e, 1, seconds) for at, e in zip((4, 7), errors, strict=True)}

    families = {
        "agmpnn": line((-30, -30), 2),
        "rvftdnn": line(np.add(leads_db, -30), 1),
        "mpm": line((-31, -29), 0),
    }
    curves = dict.fromkeys(attention.SOLVERS, families)
    found = [c.verdict for c in claims(Level("", 0, 0, {}, curves, curves, curves))[::2]]
    assert found == [*verdicts, "holds in part", "does not hold", "holds in part"]


@pytest.fixture
def one_thread(monkeypatch):
    @contextmanager
    def pool(workers, scheduler):
        with ThreadPoolExecutor(1) as executor:
            yield Pool(executor.submit, lambda: 1)

    monkeypatch.setattr(attention, "open_pool", pool)


def test_the_full_search_tries_every_published_pair():
    tried = {*attention._figure_3(range(6), attention.FULL, True)}
    assert {RVFTDNN(6, best[6]) for best in attention.PUBLISHED_LAYERS.values()} <= tried
    published = [pair for best in attention.PUBLISHED_LAYERS.values() for pair in best.values()]
    assert np.isin(published, attention.FULL.widths).all()


def test_the_full_study_judges_an_unaided_agmpnn_and_trains_on(one_thread, tmp_path, monkeypatch):
    plan = replace(attention.FULL, samples=1500, taps=(2,), budgets=(30,), orders=(2,))
    plan = replace(plan, first_layers=(), widths=(2, 9), noises_db=(-20.0,))
    monkeypatch.setattr(attention, "TAPS", 2)
    monkeypatch.setattr(attention_claims, "TAPS", 2)
    monkeypatch.setattr(attention, "MOST_PARAMETERS", 40)
    (level,) = attention.reproduce({"PA": Capture(X, plants.amplifier()(X))}, plan)
    runs = level.by_budget["adam"]
    unaided, network = runs[attention.RANDOM_START][30], runs["rvftdnn"][30]
    assert min(unaided.steps, network.steps) >= 40
    assert all(start.spread for start in Equation(unaided.structure, True).starts().values())
    assert claims(level)[0].evidence == f"lead {network.nmse_db - unaided.nmse_db:z.1f} dB"
    report.write(tmp_path, [level])
    assert "AGMPNN from random" in (tmp_path / "report.html").read_text()


def test_the_command_runs_the_study_on_a_capture(one_thread, run, tmp_path, monkeypatch):
    monkeypatch.setattr(attention, "QUICK", Plan(3000, (7,), (100,), (3,), (4,), (-20.0,)))
    monkeypatch.setattr(attention, "MOST_PARAMETERS", 100)
    np.save(tmp_path / "tx.npy", X)
    np.save(tmp_path / "rx.npy", 40j * np.roll(plants.amplifier()(X), 9))
    files = (tmp_path / "tx.npy", tmp_path / "rx.npy")
    outcome = run("reproduce", "attention", *files, "--out", tmp_path / "out", "--json")
    (level,) = json.loads(outcome.out)

    ahead = level["lookahead"]["7"]
    lags = f"taps=range({-ahead}, {7 - ahead})"
    assert all(lags in one["structure"] for one in level["by_budget"] + level["by_taps"])
    assert all(one["parameters"] <= 100 for one in level["by_budget"])
    clean, noisy = (
        {(one["solver"], one["family"]): one for one in level[name]}
        for name in ("by_taps", "by_noise")
    )
    assert len(clean) == 6
    assert clean["lm", "agmpnn"]["structure"] == str(AGMPNN(range(-ahead, 7 - ahead), 3, 3))
    assert clean["lm", "agmpnn"]["nmse_db"] < level["distortion_db"] - 15
    # Scored with the noise, no model could go below -20 dB.
    assert clean["lm", "agmpnn"]["nmse_db"] + 3 < noisy["lm", "agmpnn"]["nmse_db"] < -23
    assert "43 L + 51" in (tmp_path / "out/report.html").read_text()
