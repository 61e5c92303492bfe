"""Predistortion as a textbook teaches it, in NumPy alone. All signals are loops."""

import numpy as np


def limited(v, peak):
    return v / np.maximum(abs(v) / peak, 1)


def hats(v, knots):
    """A table's entries over the envelope, with straight lines between them."""
    place = np.minimum(abs(v), 1) * (knots - 1)
    return [np.maximum(1 - abs(place - k), 0) for k in range(knots)]


def memory_polynomial(v):
    return [np.roll(v * abs(v) ** k, lag) for lag in range(-2, 4) for k in range(9)]


def tables(v):
    return [np.roll(v * hat, lag) for lag in (-1, 0, 1) for hat in hats(v, 16)]


def table_with_memory(v):
    """A table, and a generalized memory polynomial around it: 60 complex coefficients."""
    r, near = abs(v), (-1, 1, 2)
    terms = [v * hat for hat in hats(v, 12)]
    terms += [np.roll(v, lag) for lag in range(-3, 7) if lag]
    terms += [v**2 * np.roll(v, lag).conj() for lag in near]
    for power in (r, r**2, r**3):
        terms += [v * np.roll(power, lag) for lag in (-2, *near, 3, 5)]
        terms += [np.roll(v, lag) * shape for lag in near for shape in (power, np.roll(power, lag))]
    return terms


def solved(terms, target, ridge):
    rows = np.array(terms)
    gram = rows.conj() @ rows.T
    gram += np.diag(ridge * gram.diagonal() + 1e-12)
    return np.linalg.solve(gram, rows.conj() @ target)


def indirect_drives(x, y, gain, peak, wanted):
    """Indirect learning of a 6-tap memory polynomial, and of three 16-knot tables."""
    for terms in (memory_polynomial, tables):
        weights = np.linalg.lstsq(np.transpose(terms(y / gain))[8:-8], x[8:-8])[0]
        yield limited(weights @ terms(wanted), peak)


def loop_drives(bench, x, gain, peak, wanted):
    """After each of 14 measurements: four of indirect learning, and ten of direct learning."""
    bare, turns = bench(x), 2j * np.pi * np.fft.fftfreq(len(x))
    cross = np.fft.fft(bare) * np.fft.fft(x).conj()
    lag = 0.0
    for step in (0.5, 0.05, 0.005):
        lag = max(lag + step * np.arange(-10, 11), key=lambda t: abs(cross @ np.exp(turns * t)))
    undo = np.exp(turns * lag) / np.sign(cross @ np.exp(turns * lag)) / gain

    def heard(y):
        return np.fft.ifft(np.fft.fft(y) * undo)

    terms, fresh, drive = np.array(table_with_memory(x)), np.array(table_with_memory(wanted)), x
    for number in range(14):
        y = heard(bench(drive) if number else bare)
        if number < 4:
            weights = solved(table_with_memory(y), drive, 1e-7)
        else:  # The error is turned as the predistorter turns the signal.
            weights += 0.6 * solved(terms, (x - y) * np.sign(drive * x.conj()), 1e-6)
        drive = limited(weights @ terms, peak)
        yield limited(weights @ fresh, peak)
