"""Speed beside OpenDPD in one run. It needs `opendpd==2.4.2` beside Unbend.

    python benchmarks/peer.py

Both sides get every core. The peer's training time is extrapolated from 60 of its 94,320 steps.
"""

import time
import timeit

import numpy as np
import torch
from arena_plant import CONDITION, KNOWN, OPTIONS, RATE, engine, pairs, plant, score
from opendpd.core.polynomial import fit_least_squares, mp_basis

import unbend
from unbend.measure import nmse_db

LONG = 8_000_000


def fastest(job, repeat=5):
    return min(timeit.repeat(job, number=1, repeat=repeat))


def tres_gru():
    """The Arena's best entry at 500 parameters: 447 of them, and a q of 24.74."""
    return engine.build_model("tres_gru", {"hidden_size": 9, "num_layers": 1})


def peer_training_seconds(steps=60):
    model, recipe = tres_gru(), engine.arena.TRAINING
    cascade = engine.ArenaCascade(model, CONDITION.teacher, CONDITION.peak)
    optimizer = torch.optim.AdamW(model.parameters(), recipe["learning_rate"])
    frames = engine.training_frames(CONDITION.data["x_train"], "cpu")

    def step():
        batch = frames[torch.randint(len(frames), (recipe["batch_size"],))]
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(cascade(batch), CONDITION.gain * batch[:, 50:150]).backward()
        optimizer.step()

    each = np.median(timeit.repeat(step, number=1, repeat=steps))
    return each * engine.arena.training_budget(len(CONDITION.data["x_train"]))["optimizer_updates"]


def peer_rate(x):
    """Samples a second in one large batch, of the frame length that suits it best."""
    model, seconds = tres_gru().eval(), []
    for frame in (200, 1000):
        batch = torch.from_numpy(pairs(x[:2_000_000])).reshape(-1, frame, 2)
        with torch.inference_mode():
            seconds.append(fastest(lambda batch=batch: model(batch), 3))
    return 2_000_000 / min(seconds)


def training_and_throughput():
    x = np.resize(KNOWN, LONG).astype(np.complex64)
    slow_training, slow_rate = peer_training_seconds(), peer_rate(x)
    print(f"TRes-GRU (447): {slow_training:.0f} s to train, {slow_rate / 1e6:.1f} MS/s")
    for choice, budget in ((unbend.AGMPNN(7, 3, 3), None), *(("auto", b) for b in (60, 250, 500))):
        start = time.perf_counter()
        model = unbend.linearize(
            plant, KNOWN, choice, budget=budget, sample_rate=RATE, **OPTIONS
        ).model
        seconds, rate = time.perf_counter() - start, LONG / fastest(lambda m=model: m(x))
        print(
            f"{model.structure.family} ({model.cost.parameters}), "
            f"q {score(model, model.cost)['q']:.1f}: "
            f"{seconds:.1f} s to train ({slow_training / seconds:.0f} times), "
            f"{rate / 1e6:.0f} MS/s ({rate / slow_rate:.0f} times)",
            flush=True,
        )


def least_squares(length=200_000, taps=25, orders=5):
    """The same 250 reals from as many training samples. Ours also validates on others."""
    total = round(length / 0.76)
    x, fresh = (unbend.waveforms.ofdm(n, RATE, 200e6, seed=n).samples for n in (total, 50_000))
    y, y_fresh = plant(x), plant(fresh)

    def theirs():
        return fit_least_squares(mp_basis(y[:length], orders, taps), x[:length])[0]

    def ours():
        structure = unbend.MPM(taps, orders, "all")
        options = {"role": "equalizer", "align": False, "blind": False}  # as the peer's
        return unbend.fit(unbend.Capture(x, y), structure, **options).model

    estimates = mp_basis(y_fresh, orders, taps) @ theirs(), ours()(y_fresh)
    errors = [nmse_db(estimate[taps:], fresh[taps:]) for estimate in estimates]
    slow, quick = fastest(theirs, 2), fastest(ours)
    print(
        f"Least squares: the peer {slow:.2f} s and {errors[0]:.2f} dB, "
        f"ours {quick:.3f} s and {errors[1]:.2f} dB ({slow / quick:.0f} times)"
    )


if __name__ == "__main__":
    least_squares()
    training_and_throughput()
