"""Families, budgets, taps and seeds over any number of captures."""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import fields
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from unbend.errors import UnbendError, whole_number
from unbend.files import PathLike, write_text
from unbend.formats import read_capture
from unbend.learning.selection.candidates import require_known
from unbend.learning.solvers.solution import Progress
from unbend.models.structure import FAMILIES, MAX_TAPS, Structure
from unbend.options import FitOptions, Role, Training
from unbend.signals import Capture, Channel
from unbend.studies.comparison import Comparison, Crossing, Trial
from unbend.studies.crossing import Scores, score
from unbend.studies.trials import Figures, Store, Variant, fingerprint, key, run_trial
from unbend.studies.workers import Pool, open_pool

Source = Capture | PathLike | tuple[PathLike, PathLike] | Callable[[], Capture]
"""A capture, its file or folder, its input and output files, or a function that reads it."""

BUDGETS = (50, 100, 250)
_MOST_CROSSED = 8
"""Models from so many captures are tried on all the others, which keeps the work linear."""


def compare(
    captures: Source | Sequence[Source] | Mapping[str, Source],
    models: str | Structure | Sequence[str | Structure] | None = None,
    *,
    budgets: int | Sequence[int] | None = None,
    taps: int | Sequence[int] = (),
    seeds: int | Sequence[int] | None = None,
    role: Role = "predistorter",
    channel: Channel | None = None,
    store: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
    **keywords: Any,
) -> Comparison:
    """Fit every model to every capture with every seed. A trial that fails is only noted.

    `role`, `channel` and the fields of `unbend.options.Training` go to `unbend.fit`.

    Args:
        captures: One, several, or several by name. Files are read only when their turn comes.
        models: Names of families, and given structures. By default every family.
        budgets: Each family is searched within each. By default 50, 100 and 250 real coefficients,
            unless `taps` are given.
        taps: Each family's default structure is trained with each count of consecutive lags,
            the first `lookahead` of them ahead.
        seeds: A count, or the seeds. By default two for one capture, and one for several.
        store: A folder that keeps finished trials and their models, and spares repeating them.
        workers: Local processes. By default one for each core.
        scheduler: The address of a Dask scheduler, whose workers then do the work.
        progress: Called with a stage's name and the fraction done.
    """
    sources = _named(captures)
    if seeds is None:
        seeds = 2 if len(sources) == 1 else 1
    if not isinstance(seeds, Collection):
        seeds = range(whole_number(seeds, "The number of seeds", 1000))
    seeds = [whole_number(seed, "A seed", 2**63, least=0) for seed in _listed(seeds)]
    options: dict[str, Any] = vars(Training(**keywords)) | {"role": FitOptions(role=role).role}
    options["channel"] = channel
    variants = _variants(models, budgets, _listed(taps), options["lookahead"])
    if not (sources and variants and seeds):
        raise UnbendError("There is nothing to compare. Give a capture, a model and a seed.")
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory()) if store is None else store
        )
        # A folder that cannot be written is refused now, and not after the first trial.
        write_text(folder / "README.txt", "Trials that `unbend compare` need not repeat.\n")
        pool = stack.enter_context(open_pool(workers, scheduler))
        work = _Work(sources, options, Store(folder), pool, progress or (lambda *_: None))
        trials = work.trials(variants, seeds)
        crossings = work.crossings(Comparison(role, trials))
    if store is None:
        trials = tuple(trial._replace(model_file=None) for trial in trials)
    return Comparison(role, trials, crossings)


def _listed(items: Any) -> list[Any]:
    """One item or several, each once."""
    several = isinstance(items, Iterable) and not isinstance(items, str)
    return list(dict.fromkeys(items if several else [items]))


def _named(captures: Any) -> dict[str, Source]:
    named: dict[str, Any] = {}
    if isinstance(captures, Mapping):
        named = {str(name): source for name, source in captures.items()}
    else:
        several = isinstance(captures, Iterable) and not _is_source(captures)
        for number, source in enumerate(captures if several else [captures], 1):
            path = source[1] if _is_pair(source) else source
            name = os.fspath(path) if isinstance(path, str | os.PathLike) else f"capture {number}"
            named[f"{name} ({number})" if name in named else name] = source
    for name, source in named.items():
        if not _is_source(source):
            raise UnbendError(
                f"{name} is a {type(source).__name__}. Give an unbend.Capture(x, y), a path, a "
                "tuple of two paths, or a function that returns a capture."
            )
    return named


def _is_source(source: object) -> bool:
    return isinstance(source, Capture | str | os.PathLike) or _is_pair(source) or callable(source)


def _is_pair(source: object) -> bool:
    paths = isinstance(source, tuple) and [isinstance(p, str | os.PathLike) for p in source]
    return paths == [True, True]


def _read(source: Any) -> Capture:
    if callable(source):
        source = source()
    if isinstance(source, Capture):
        return source
    return read_capture(*source) if _is_pair(source) else read_capture(source)


def _variants(
    models: str | Structure | Sequence[str | Structure] | None,
    budgets: int | Sequence[int] | None,
    taps: list[int],
    lookahead: int | None,
) -> list[Variant]:
    if budgets is None:
        budgets = () if taps else BUDGETS
    budgets = [whole_number(budget, "A budget", 10**9) for budget in _listed(budgets)]
    variants = []
    for model in _listed(list(FAMILIES) if models is None else models):
        require_known(model)
        if isinstance(model, Structure):
            variants.append(Variant(model))
            continue
        if not isinstance(model, str):
            raise UnbendError("A fitted model cannot be compared. Pass its `.structure`.")
        variants += [Variant(model.lower(), budget) for budget in budgets]
        family: Any = FAMILIES.get(model.lower())
        if family and "taps" in (field.name for field in fields(family)):
            for count in taps:
                ahead = min(lookahead or 0, whole_number(count, "A count of taps", MAX_TAPS) // 2)
                variants.append(Variant(family(taps=range(-ahead, count - ahead))))
        elif not budgets and models is not None:
            raise UnbendError(f"{model} has no taps to set. Give it a budget, or leave it out.")
    return _listed(variants)


class _Work:
    """The two passes over the captures. Each reads one capture at a time."""

    def __init__(
        self,
        sources: dict[str, Source],
        options: dict[str, Any],
        store: Store,
        pool: Pool,
        progress: Progress,
    ) -> None:
        self._sources, self._options = sources, options
        self._store, self._pool, self._progress = store, pool, progress

    def _captures(self, names: Iterable[str]) -> Iterator[tuple[str, Capture | str]]:
        for name in names:
            try:
                yield name, _read(self._sources[name])
            except (UnbendError, OSError) as error:
                yield name, str(error)

    def trials(self, variants: list[Variant], seeds: list[int]) -> tuple[Trial, ...]:
        store, total = self._store, len(self._sources) * len(variants) * len(seeds)
        done: dict[tuple[Any, ...], Trial] = {}

        def note(trial: Trial) -> None:
            done[trial[:3]] = trial
            self._progress(f"{len(done)} of {total} trials", len(done) / total)

        def jobs() -> Iterator[tuple[tuple[Trial, str], Callable[[], tuple[Figures, str]]]]:
            for name, capture in self._captures(self._sources):
                trials = [Trial(name, *each) for each in product(variants, seeds)]
                if isinstance(capture, str):
                    for trial in trials:
                        note(trial._replace(error=capture))
                    continue
                content = fingerprint(capture)
                # The longest go first, so that no worker is left alone with one at the end.
                for trial in sorted(trials, key=lambda trial: -(trial.variant.budget or 0)):
                    label = key(content, trial.variant, trial.seed, self._options)
                    figures, file = store.get(label, Figures), store.model(label)
                    if figures and file.exists():
                        note(trial._replace(figures=figures, model_file=file, resumed=True))
                    else:
                        job = partial(run_trial, capture, trial.variant, seed=trial.seed)
                        yield (trial, label), partial(job, **self._options)

        self._progress(f"0 of {total} trials", 0)
        for (trial, label), outcome in self._pool.run(jobs()):
            if isinstance(outcome, str):
                note(trial._replace(error=outcome))
            else:
                write_text(store.model(label), outcome[1])
                store.put(label, outcome[0])
                note(trial._replace(figures=outcome[0], model_file=store.model(label)))
        return tuple(done[each] for each in product(self._sources, variants, seeds))

    def crossings(self, comparison: Comparison) -> tuple[Crossing, ...]:
        names = list(comparison.levels_db)
        if len(names) < 2:
            return ()
        places = np.linspace(0, len(names) - 1, min(len(names), _MOST_CROSSED)).round()
        origins = [names[int(place)] for place in places]
        chosen = [t for t in comparison.representatives() if t.capture in origins]
        files = [trial.model_file for trial in chosen if trial.model_file]
        models = [file.read_text("utf-8", "replace") for file in files]
        found: dict[str, Scores | str] = {}

        def jobs() -> Iterator[tuple[tuple[str, str], Callable[[], Scores]]]:
            for name, capture in self._captures(names):
                if isinstance(capture, str):
                    found[name] = capture
                    continue
                label = key(fingerprint(capture), models, self._options)
                if scores := self._store.get(label, Scores):
                    found[name] = scores
                else:
                    how = self._options["align"], self._options["channel"]
                    yield (name, label), partial(score, capture, models, *how)

        for (name, label), outcome in self._pool.run(jobs()):
            found[name] = outcome
            if not isinstance(outcome, str):
                self._store.put(label, outcome)
            self._progress("Trying each model on the other captures", len(found) / len(names))
        crossings = []
        for name in names:
            scores = found[name]
            outcomes = [scores] * len(chosen) if isinstance(scores, str) else scores.nmse_db
            for trial, each in zip(chosen, outcomes, strict=True):
                figure = (None, each) if isinstance(each, str) else (each, None)
                crossings.append(Crossing(trial.variant, trial.capture, name, *figure))
        return tuple(crossings)
