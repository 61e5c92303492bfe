"""Features combine, in a fit and in a loop. The plant's whole output is the judge."""

from itertools import combinations, product

import numpy as np
import pytest
from yardstick_features import FEATURES, SPEC, Radio

import unbend
from unbend.learning.evaluation.verdict import worst_aclr_db
from unbend.measure import nmse_db

MEANINGLESS = [("ports", "passband"), ("passband", "iq")]
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair not in MEANINGLESS]
QUICK = ["spec-several-states-narrow-fit", "spec-several-states-narrow-linearize"]
QUICK += ["spec-passband-fit", "narrow-iq-fit", "ports-iq-linearize", "several-ports-fit"]


def runs():
    for mix, method in product([*PAIRS, FEATURES[:4]], ["fit", "linearize"]):
        name = "-".join([*mix, method])
        marks = [pytest.mark.exhaustive] * (name not in QUICK)
        yield pytest.param(mix, method, marks=marks, id=name)


def check(radio, result):
    model, kinds = result.model, {finding.kind for finding in result.findings}
    assert bool(model.wiring.states) == ("states" in radio)
    assert ("narrow feedback" in kinds) == ("narrow" in radio)
    assert model.network.equation.corrects_iq == ("iq" in radio)
    assert bool(model.wiring.kind) == ("ports" in radio)
    rows = (1 + ("several" in radio)) * (1 + ("ports" in radio))
    assert len(result.metrics.get("each", [result])) == rows
    ours, bare = radio.beside_bare(model, radio.signal(2))
    if "spec" in radio:
        assert ours[0] < SPEC.aclr_db and ours[1] < 20 * np.log10(SPEC.evm_percent / 100)
        assert model.cfr and ours[0] < bare[0] - 6
    else:
        assert (ours < bare - 12).all()
    ours, bare = radio.beside_bare(model, radio.signal(2) / 4)
    assert (ours < np.maximum(bare, -55)).all()
    rows = result.metrics.get("each", [result.metrics])
    if said := [db for row in rows if (db := worst_aclr_db(row["signals"][-1]))]:
        assert max(said) > radio.beside_bare(model, radio.signal(0))[0][0] - 3


@pytest.mark.parametrize(("mix", "method"), [*runs()])
def test_features_combine(mix, method):
    radio = Radio(mix, length=4096 if "states" not in mix else 8192)
    most = 12 + 4 * ("several" in mix) + 12 * ("spec" in mix)
    options = {"measurements": most} if method == "linearize" else {}
    check(radio, getattr(radio, method)("gmp", budget=60 * (1 + ("ports" in mix)), **options))


def test_a_spec_holds_where_the_users_own_signal_is_the_hardest():
    radio = Radio(("circuit", "spec"), 1000)
    model = radio.fit("spline", budget=60).model
    x = radio.signal(0)
    aclr_db, evm_db = radio.figures(radio.plant(model(x, periodic=True)), x)
    assert aclr_db < SPEC.aclr_db and evm_db < 20 * np.log10(SPEC.evm_percent / 100)


@pytest.mark.parametrize(
    ("mix", "options", "cause"),
    [
        (("ports", "passband"), {}, "Ports are complex envelopes"),
        (("passband",), {"faults": "transmitter"}, "no I/Q modulator"),
    ],
)
def test_a_pair_with_no_meaning_is_refused_before_anything_is_measured(mix, options, cause):
    radio = Radio(mix, length=2048)
    with pytest.raises(unbend.UnbendError, match=cause):
        radio.fit(**options)
    with pytest.raises(unbend.UnbendError, match=cause):
        options |= radio.options | {"sample_rate": radio.rate}
        unbend.linearize(lambda drive: pytest.fail("It was measured."), radio.signal(0), **options)


@pytest.mark.parametrize(
    "mix",
    [
        ("states", "ports", "iq"),
        pytest.param(("spec", "states", "passband"), marks=pytest.mark.exhaustive),
    ],
    ids="-".join,
)
def test_such_a_model_is_saved_streamed_and_exported(mix, make, tmp_path):
    radio = Radio(mix)
    radio.fit("mpm", budget=48 * (1 + ("ports" in mix))).model.save(tmp_path / "model.json")
    model, x = unbend.load(tmp_path / "model.json"), radio.signal(2)[..., :4000]
    stream = model.stream()
    blocks = [*map(stream.push, np.split(x, [700], axis=-1)), stream.flush()]
    assert model.wiring.states and np.array_equal(np.hstack(blocks), model(x))
    for to, tools in (("c", ["cc"]), ("verilog", ["iverilog", "vvp"])):
        fixed = unbend.export(model, to, tmp_path / to, vectors=100).fixed
        assert "PASS" in make(tmp_path / to, "test", "CFLAGS=", needs=tools).stdout
    assert nmse_db(fixed(x).ravel(), model(x).ravel()) < -55
    pytest.importorskip("onnxruntime")
    assert unbend.export(model, "onnx", tmp_path / "onnx").nmse_db < -80
