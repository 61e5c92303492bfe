"""Learning a model of several ports, one output at a time and so in linear time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from unbend.captures import Aligned, Finding, align
from unbend.errors import UnbendError
from unbend.graph.ports import stacked
from unbend.learning.augmentation import with_cleaned
from unbend.learning.records import BLOCK, Problem, Record
from unbend.learning.selection.candidates import Choice, require_known
from unbend.learning.selection.pruning import Pruner
from unbend.learning.selection.sampled import solved
from unbend.learning.selection.search import MAX_BUDGET, TOLERANCE_DB
from unbend.learning.solvers.solution import Progress, Trained
from unbend.learning.solvers.training import drawn, enough, train
from unbend.learning.split import Split
from unbend.learning.task import Template, emphasis
from unbend.measure.blocks import around_peak, decibels, energy, limited, peak, rms
from unbend.measure.matching import best_gain
from unbend.models.model import Model
from unbend.models.mpm import MPM
from unbend.models.network import Equation
from unbend.models.scaling import Scaling
from unbend.models.spline import Spline
from unbend.models.structure import FAMILIES, SearchSpace, Structure
from unbend.models.wiring import MOST_NEIGHBOURS, MOST_PORTS, QUIETEST_PORT, Branch, Wiring, prefix
from unbend.options import Options, PortKind, Role
from unbend.signals import Capture, Samples

BUDGET_FOR_EACH, _LEAST_FOR_EACH = 150, 12
OWN = Spline(range(-1, 3), 5, 1, 2, linear_taps=range(-3, 8), knots=8, envelope_taps=(2, 3, 4))
"""What "auto" offers a port's own signal. It is short, since one capture leaves long filters open
outside its band."""
FORWARD = Spline(range(-1, 3), 4, (-1, 1, 2), 2, knots=8)
"""A device's own path, for predictions. A longer one would answer a drive outside the capture's
band with anything at all."""
_AHEAD, _PAST = 3, 8
_WEAKEST_DB, _SIGMAS = -55.0, 4.0
"""A coupling counts if it is stronger than this, and so far above the scatter of its estimate."""
_HEADROOM, _MIXING_STEPS, _ALIKE, _OWN_DELAY = 1.1, 8, 0.9, 0.15
_FAINT, _TAME = 0.003, 3e-5
"""A response that is off by 100 % outside the band then costs as much as an error of -45 dB."""
_MOST_ASKED = 2.0
"""6 dB above the gain that lets every peak through, more than the peaks saturate."""
_FAR = tuple(f")[{lag}].{part}" for lag in (-2, -1, 2, 3, 4) for part in ("re", "im"))


def align_port(capture: Capture, like: Aligned | None = None, **options: Any) -> Aligned:
    """`align`, but a small fraction of a sample is left in, for the predistorter to undo.

    That much is a matching network's group delay, and it differs from antenna to antenna.
    """
    aligned = align(capture, like=like, **options)
    if like is None and 0 < abs(aligned.delay - (whole := round(aligned.delay))) < _OWN_DELAY:
        return align(capture, like=replace(aligned, delay=whole), **options)
    return aligned


class Learned(NamedTuple):
    """A model, and how each port's part of it was trained."""

    model: Model
    branches: list[Trained]

    @property
    def worst(self) -> Trained:
        return max(self.branches, key=lambda trained: trained.validation_db)

    @property
    def reason(self) -> str:
        wiring, kept = self.model.wiring, self.model.coefficients
        couplings = sum(
            any(name.startswith(prefix(port)) and _names(other, name) for name in kept)
            for port, others in enumerate(wiring.neighbours)
            for other in others
        )
        return (
            f"{self.model.structure.family} with {len(kept)} parameters for {wiring.count} "
            f"{'bands' if wiring.kind == 'bands' else 'antennas'}. {couplings} of their "
            f"{wiring.count * (wiring.count - 1)} couplings matter, and are kept."
        )


def _names(port: int, coefficient: str) -> bool:
    return any(f"x{port + 1}{end}" in coefficient for end in " |)*[.")


@dataclass(frozen=True, eq=False)
class Ports:
    """What all of a transmitter's fits share.

    Args:
        levels: The peak of each port's wanted signal, as a part of the highest.
    """

    kind: PortKind
    template: Template
    parts: Split
    levels: Samples
    options: Options
    progress: Progress

    @staticmethod
    def require(x: Sequence[Samples], model: Choice, template: Template, options: Options) -> None:
        """Refuse what cannot be done for the wanted signals `x`."""
        kind, count = options.ports, len(x)
        assert kind is not None
        require_known(model)
        if not 2 <= count <= MOST_PORTS[kind]:
            raise UnbendError(
                f"ports={kind!r} takes 2 to {MOST_PORTS[kind]} signals, one for each port, and "
                f"there {'is' if count == 1 else 'are'} {count}."
            )
        if not template.is_complex:
            raise UnbendError(
                "Bands and antennas are learned on complex envelopes. Pass I + 1j * Q."
            )
        given = vars(options) | {"faults": template.corrects_iq or None}
        for name in ("operations", "multipliers", "lookahead", "faults", "observation_bandwidth"):
            if given[name] is not None:
                raise UnbendError(f"{name} is for a single port. Leave it out.")
        if (options.budget or np.inf) < _LEAST_FOR_EACH * count:
            raise UnbendError(
                f"The budget is for all {count} ports. Give {_LEAST_FOR_EACH * count} or more."
            )
        if isinstance(model, Model) and model.wiring.count != count:
            raise UnbendError(f"The model has {model.wiring.count} ports. Refit it on as many.")
        if len(lengths := {len(row) for row in x}) > 1:
            raise UnbendError(
                f"The ports' inputs have {min(lengths):,} to {max(lengths):,} samples. They are "
                "sent together, so give them one length and one start."
            )

    @classmethod
    def of(
        cls,
        x: Samples,
        model: Choice,
        template: Template,
        parts: Split,
        options: Options,
        progress: Progress,
    ) -> "Ports":
        """For the wanted signals `x`."""
        kind, count = options.ports, len(x)
        assert kind is not None
        levels = np.abs(x).max(axis=1).astype(float)
        # Rounding up spares ports of one level their own limiters.
        levels = np.maximum(np.ceil(100 * (levels / levels.max())) / 100, QUIETEST_PORT)
        levels = np.array(model.wiring.levels) if isinstance(model, Model) else levels
        conditions = template.conditions.with_input((x / levels[:, None]).sum(axis=0) / count**0.5)
        return cls(kind, replace(template, conditions=conditions), parts, levels, options, progress)

    def findings(self, x: Samples) -> list[Finding]:
        """Inputs so alike that their effects cannot be told apart."""
        rows = x[:, around_peak(x, 1 << 13)]
        rows = rows if self.kind == "array" else np.abs(rows)
        likeness = np.triu(np.abs(np.corrcoef(rows)), 1)
        first, second = np.unravel_index(likeness.argmax(), likeness.shape)
        text = (
            f"Ports {first + 1} and {second + 1} carry nearly the same signal, so the model holds "
            "only for such signals. Learn it on independent ones."
        )
        return [Finding("alike", "warning", text)] * bool(likeness.max() > _ALIKE)

    def inverse(
        self, x: Samples, y: Samples, model: Choice, wanted: Samples | None = None
    ) -> Learned:
        """The post-inverse of a device that put out `y` for `x`, as a predistorter."""
        highest = min(self.options.peak or np.inf, peak(x / self.levels[:, None]))
        wanted = x if wanted is None else wanted
        gain = _backed_off(x, y, highest * self.levels) * peak(x) / peak(wanted)
        asked = self.options.gain or gain
        if self.options.back_off_db is not None:
            asked = (
                gain * peak(wanted) / max(map(rms, wanted)) / 10 ** (self.options.back_off_db / 20)
            )
        if asked > _MOST_ASKED * gain:
            raise UnbendError(
                f"A gain of {asked:.4g} would hold the device in saturation: it allows {gain:.4g}. "
                "Give the gain in output units for each input unit, or leave it to the default."
            )
        # An antenna's output also holds its neighbours', which no static curve of its own undoes.
        return self.learn(y / asked, x, model, asked, highest, twins=self.kind == "bands")

    def learn(
        self,
        source: Samples,
        target: Samples,
        model: Choice,
        gain: float | None = None,
        highest: float | None = None,
        twins: bool = False,
    ) -> Learned:
        """The model that takes `source` to `target`. A predistorter has a gain and a peak."""
        source, target = (rows / self.levels[:, None] for rows in (source, target))
        scaling = Scaling(_HEADROOM * peak(source), highest or peak(target), highest)
        source = (source / scaling.input_limit).astype(np.complex64)
        target = (target / scaling.output_scale).astype(np.complex64)
        neighbours = (
            model.wiring.neighbours if isinstance(model, Model) else self._coupled(source, target)
        )
        role: Role = "predistorter" if highest else "behavioral"
        template = replace(
            self.template,
            conditions=replace(self.template.conditions, role=role, gain=gain),
            scaling=scaling,
            wiring=Wiring((), self.kind, neighbours, tuple(self.levels.tolist())),
        )
        branches, weighting = [], emphasis(self.options.adjacent_db, template.conditions, True)
        for port, others in enumerate(neighbours):
            self.progress(f"Training port {port + 1}", port / len(neighbours))
            rows = stacked(source[[port, *others]])
            record = Record(rows, target[port], self.parts.training, self.parts.validation)
            records = with_cleaned(record) if twins else (record,)
            problem = Problem((*records, _flat(record)), weighting)
            own = replace(template, wiring=Branch(self.kind, others))
            branches.append(self._branch(own, problem, model, prefix(port)))
        values = {
            prefix(port) + name: value
            for port, trained in enumerate(branches)
            for name, value in trained.values.items()
        }
        return Learned(template.model(branches[0].equation.structure, values), branches)

    def _coupled(self, source: Samples, target: Samples) -> tuple[tuple[int, ...], ...]:
        """For each port, the others that reach it."""
        ports = range(len(source))
        if self.kind == "bands":
            return tuple(tuple(other for other in ports if other != port) for port in ports)
        # Every eighth sample is all but independent of the last.
        at = np.concatenate([span[::8] for span in self.parts.training])[: 1 << 13]
        x, y = (rows[:, at].astype(complex) for rows in (source, target))
        power = np.mean(np.abs(x) ** 2, axis=1)
        for _ in range(2):  # the second time without each port's own distortion
            weights = solved(x, y)
            rest = y - weights @ x
            bent = [np.array([row * abs(row) ** k for k in (0, 1, 2, 4)]) for row in x]
            y = y - [solved(rows, one) @ rows for rows, one in zip(bent, rest, strict=True)]
        strength = np.abs(weights) ** 2 * power / power[:, None]
        np.fill_diagonal(strength, 0)
        scatter = np.mean(np.abs(rest) ** 2, axis=1) / power / len(at)
        least = np.maximum(_SIGMAS**2 * scatter, 10 ** (_WEAKEST_DB / 10))
        return tuple(
            tuple(sorted(int(n) for n in np.argsort(-row)[:MOST_NEIGHBOURS] if row[n] > floor))
            for row, floor in zip(strength, least, strict=True)
        )

    def _branch(self, template: Template, problem: Problem, model: Choice, own: str) -> Trained:
        seed, solver = self.options.seed, self.options.solver
        if isinstance(model, Model):
            kept = model.coefficients.items()
            start = {name.removeprefix(own): v for name, v in kept if name.startswith(own)}
            return train(template.equation(model.structure), problem, seed, solver, start)
        if isinstance(model, Structure) and self.options.budget is None:
            return train(template.equation(model), problem, seed, solver)
        size = (self.options.budget or BUDGET_FOR_EACH * len(self.levels)) // len(self.levels)
        size = min(size, MAX_BUDGET, sum(map(len, self.parts.training)) // 6)
        branch, mix = template.wiring, {}
        assert isinstance(branch, Branch)
        if self.kind == "array" and branch.others and size >= 8 * len(branch.others):
            mix = _mix(template.equation(MPM(range(-1, 3), 4, "all")), problem, seed)
            mixed = (_mixed(record, [*mix.values()]) for record in problem.records)
            problem = replace(problem, records=(*mixed,))
        template = replace(template, wiring=replace(branch, mixes=False))
        core, wide = (model, model) if isinstance(model, Structure) else _sized(model, size)
        pruner = Pruner(template.equation(wide), enough(problem, size), lambda *_: True)
        start = drawn(template.equation(core), np.random.default_rng(seed))
        found = [
            pruner.train(start, (size - len(mix)) // share, lambda _: None)
            for share in ((1, 2) if pruner.is_linear else (1,))
        ]
        best = min(filter(None, found), key=lambda t: t.validation_db + _cost_db(t, size))
        return replace(best, values=best.values | mix)


def _flat(record: Record) -> Record:
    """Faint white noise through a plain gain, which keeps filters tame outside the band."""
    own = np.atleast_2d(record.source)
    noise = np.random.default_rng(0).normal(size=(len(own), BLOCK, 2)) @ [1, 1j] * _FAINT
    noise = noise.astype(np.complex64)
    target, weight = (
        best_gain(record.target, own[0]) * noise[0],
        _TAME * energy(own[0]) / energy(noise[0]),
    )
    return Record(stacked(noise), target, (range(_PAST, BLOCK - _PAST),), (), weight)


def _cost_db(trained: Trained, size: int) -> float:
    """What lets half the size win where it is about as good."""
    return TOLERANCE_DB * decibels(len(trained.values) / size) / decibels(2)


def _sized(name: str, size: int) -> tuple[Structure, Structure]:
    """A family's structure to start from, and the wider one whose best coefficients are kept."""
    if name.lower() in ("auto", "spline"):
        return OWN, OWN
    window = range(-_AHEAD, _PAST)

    def nearest(count: int) -> tuple[int, ...]:
        return tuple(sorted(sorted(window, key=lambda lag: abs(lag - 0.75))[:count]))

    space = SearchSpace(size, True, nearest, window, _AHEAD, phase_sensitive=False)
    if (core := next(FAMILIES[name.lower()].candidates(space), None)) is None:
        raise UnbendError(f"No {name} model fits within {size} parameters a port. Raise the limit.")
    return core, core.widened(space) or core


def _mix(equation: Equation, problem: Problem, seed: int) -> dict[str, float]:
    """The weights of an antenna's neighbours ahead of its model, as a small one shows them."""
    # The terms in which the own amplifier bends a neighbour would stand in for the mixing.
    names = [name for name in equation.starts() if not (name[0] == "(" and "|x|" in name)]
    start = {name: float(name == "x[0].re") for name in names if not name.endswith(_FAR)}
    values = train(equation, problem.thinned(1 << 13), seed, "lm", start, _MIXING_STEPS).values
    return {name: value for name, value in values.items() if name.startswith("mix")}


def _mixed(record: Record, mix: list[float]) -> Record:
    own, *others = record.source
    own = limited(own + np.array(mix, np.float32).view(np.complex64) @ others)
    return replace(record, source=np.array([own, *others]))


def _backed_off(x: Samples, y: Samples, highest: Samples) -> float:
    """The highest gain g at which every port can put out g x with a drive of at most `highest`.

    `y` is the output for the drive `x`. A loud sample needs about g |x| times its |x / y|.
    """
    gains = []
    for sent, heard, top in zip(np.abs(x), np.abs(y), highest, strict=True):
        loud = sent > 0.7 * sent.max()
        gains += [(top * heard[loud] / sent[loud] ** 2).min(), heard.max() / sent.max()]
    return float(min(gains))
