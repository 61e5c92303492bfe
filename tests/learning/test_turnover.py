from scipy.special import j1

import unbend
from unbend import measure, waveforms
from unbend.learning import equalization


def modulator(x):
    """A Mach-Zehnder's AM/AM curve, which turns over at 1.84 and passes through zero at 3.83."""
    return j1(abs(x)) * x / (abs(x) + 1e-12)


def test_modelled_peaks_teach_what_a_short_capture_cannot(monkeypatch):
    seen, fresh = (waveforms.ofdm(n, 5, 1.1, seed=n).samples for n in (6000, 60_000))
    seen, fresh = (1.2 * x / x.std() for x in (seen, fresh))

    def error_db():
        capture = unbend.Capture(seen, modulator(seen))
        model = unbend.fit(capture, "cascade", role="equalizer", budget=120, blind=False).model
        return measure.nmse_db(model(modulator(fresh), periodic=True), fresh)

    taught = error_db()
    monkeypatch.setattr(equalization, "_PAST_TURNOVER", 1)
    assert taught < error_db() - 2
