"""This module chooses a sweep's next settings, and measures what each trial costs and gains."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import optuna
from optuna.trial import TrialState, create_trial

from evenhand.core.errors import DivergenceError, GuardError
from evenhand.core.progress import log
from evenhand.core.results import Row
from evenhand.core.study import Plan, Point, Study, Trial, averaged
from evenhand.data.domains.attribute import resolved
from evenhand.edits import Edit
from evenhand.methods import AINLP, Method, Subspace
from evenhand.models import distributed
from evenhand.models.model import LM
from evenhand.workflows.debias import fit_chain
from evenhand.workflows.sweep.space import Space
from evenhand.workflows.sweep.study_folder import StudyFolder
from evenhand.workflows.validation import Guard, validator_for

_RANGE_TRIALS = 20
_RANDOM_AT_FIRST = 6
# A range of whole numbers may hold fewer settings than were asked for.
_MOST_REPEATS = 100


class Search:
    """A search runs a sweep's trials on validation data, and keeps its study up to date."""

    def __init__(self, lm: LM, space: Space, plan: Plan, out: StudyFolder) -> None:
        self._lm, self._space, self._plan, self._out = lm, space, plan, out
        chain = space.methods(next(space.corners()))
        self.guard = validator_for(
            lm, chain, resolved(plan.domain), plan.max_perplexity_rise, for_sweep=True
        )
        objective, self._bias = _objective(self.guard, chain)
        untouched = self._bias() | self.guard.untouched
        fresh = Study(plan=plan, objective=objective, untouched=untouched, budget=self.guard.budget)
        self.study = distributed.on_main_process(lambda: self._resumed(fresh))

    def rounds(self, trials: int | None) -> Iterator[list[Row]]:
        """Yield the settings to try in each round.

        A whole grid comes at once. Otherwise Optuna proposes settings from the points so far,
        enough each time to keep every process busy.
        """
        grid = list(self._space.corners())
        if self._space.is_grid and (trials or len(grid)) >= len(grid):
            yield grid
            return
        yield [trial.values for trial in self.study.trials]  # some may lack seeds
        at_once = math.ceil(distributed.size() / len(self._plan.seeds))
        while (left := (trials or _RANGE_TRIALS) - len(self.study.points)) > 0:
            if not (settings := self._new_settings(min(left, at_once))):
                return
            yield settings

    def run(self, settings: list[Row]) -> None:
        earlier = self.study.trials
        done = {repr((trial.values, trial.seed)) for trial in earlier}
        tasks = {repr(task): task for task in product(settings, self._plan.seeds)}
        queue = self._out.queue([task for key, task in tasks.items() if key not in done])
        writes = distributed.is_main_process()  # inside `gathered`, each takes itself for it

        def collected() -> Study:
            self._out.write(study := self._with([*earlier, *queue.finished()]))
            return study

        def work() -> None:
            for ticket, (values, seed) in queue.taken():
                label = Point(values=values).label
                log.info("Trial %d: %s, seed %d", len(earlier) + ticket.number + 1, label, seed)
                trial, edit = self._trial(values, seed)
                if edit and seed == self._plan.seeds[0] and not trial.refused:
                    self._out.keep_edit(values, self._lm, edit)
                with self._out.explained():
                    queue.finish(ticket, trial)
                if writes:
                    collected()

        distributed.gathered(work)
        self.study = distributed.on_main_process(collected)
        distributed.on_main_process(self._out.drop_queue)

    def _resumed(self, fresh: Study) -> Study:
        self.study = self._out.resumed(fresh)
        self._out.write(study := self._with([*self.study.trials, *self._out.unlisted(self.study)]))
        self._out.drop_queue()
        return study

    def _new_settings(self, count: int) -> list[Row]:
        known, repeats = [point.values for point in self.study.points], 0
        new: list[Row] = []
        while len(new) < count and repeats < _MOST_REPEATS:
            values = self._proposal(len(known) + len(new), repeats)
            repeats = repeats + 1 if values in known or values in new else 0
            new += [] if repeats else [values]
        return new

    def methods(self, values: Row) -> list[Method]:
        return [method.suited_to(self._lm) for method in self._space.methods(values)]

    def _trial(self, values: Row, seed: int) -> tuple[Trial, Edit | None]:
        methods = self.methods(values)
        try:
            edit = fit_chain(self._lm, methods, self.guard, self._plan.options(seed))
            with edit.applied(self._lm):
                figures = self._bias() | self.guard.quality(whole=True)
        except (GuardError, DivergenceError) as error:
            return Trial(values=values, seed=seed, figures={}, refused=str(error), fits=[]), None
        refused = figures.pop("refused")
        fits = [fit.model_copy(update={"trained_on": None}) for fit in edit.fits]
        return Trial(values=values, seed=seed, figures=figures, refused=refused, fits=fits), edit

    def _with(self, trials: list[Trial]) -> Study:
        points = averaged(trials, len(self._plan.seeds))
        front = {each.number for each in self._in_optuna(points).best_trials}
        within = {n: p.bias for n, p in enumerate(points) if p.bias is not None and not p.refused}
        untouched = self.study.untouched["bias"] * (1 + 1e-6)  # as good, but for rounding
        within = {number: bias for number, bias in within.items() if bias <= untouched}
        points = [p.model_copy(update={"on_front": n in front}) for n, p in enumerate(points)]
        best = min(within, key=within.__getitem__, default=None)
        return self.study.model_copy(update={"trials": trials, "points": points, "best": best})

    def _proposal(self, number: int, repeats: int) -> Row:
        """Return the next setting that Optuna proposes.

        The sampler is seeded by how far the sweep has come, so a resumed one goes on as it would
        have.
        """
        seed = (self._plan.seeds[0] + _MOST_REPEATS * number + repeats) % 2**32
        sampler = (
            optuna.samplers.RandomSampler(seed)
            if repeats
            else optuna.samplers.TPESampler(n_startup_trials=_RANDOM_AT_FIRST, seed=seed)
        )
        asked = self._in_optuna(self.study.points, sampler).ask(self._space.distributions).params
        return {name: self._space.rounded(name, asked[name]) for name in self._space.over}

    def _in_optuna(
        self, points: list[Point], sampler: optuna.samplers.BaseSampler | None = None
    ) -> optuna.Study:
        """Return an Optuna study that holds these points.

        It is rebuilt from our own file, which opens whatever becomes of Optuna's storage format.
        """
        study = optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
        add = partial(create_trial, distributions=self._space.distributions)
        for point in points:
            values = None if point.bias is None else [point.bias, point.damage or 0]
            state = TrialState.COMPLETE if values else TrialState.FAIL
            study.add_trial(add(state=state, values=values, params=point.values))
        return study


def _objective(guard: Guard, chain: list[Method]) -> tuple[str, Callable[[], Row]]:
    """Return the description and the function of the bias that the method itself selects by."""
    if any(method.selects_on_stereoset for method in chain):
        return "the distance of SS from 50, on StereoSet's validation half", guard.stereoset
    if isinstance(chain[-1], AINLP | Subspace):
        return "local bias", guard.local
    return guard.objective, guard.gaps
