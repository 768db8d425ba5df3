"""Searching a method's settings for the least bias and damage, on validation data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import optuna
import pooch
from optuna.trial import create_trial

from evenhand.core.errors import GuardError, RanAway
from evenhand.core.progress import log
from evenhand.core.results import Row
from evenhand.core.study import Plan, Point, Study, Trial, averaged
from evenhand.data.domains import Domain, domain_names
from evenhand.edits import Edit
from evenhand.lm.memory import reusing_memory
from evenhand.lm.model import LM
from evenhand.methods import AINLP, Method, Subspace
from evenhand.workflows.debias import check_methods, check_seed, fit_chain
from evenhand.workflows.judge import ValidationJudge
from evenhand.workflows.measure import checked_runs, measure
from evenhand.workflows.output import publish
from evenhand.workflows.recipe import Recipe, table
from evenhand.workflows.space import Space
from evenhand.workflows.study_folder import StudyFolder

_RANGE_TRIALS = 20
_RANDOM_AT_FIRST = 6
# A range of whole numbers may hold fewer settings than were asked for.
_MOST_REPEATS = 100


def sweep(
    lm: LM, recipe: Recipe, over: Sequence[str], seeds: int, trials: int | None, out: StudyFolder
) -> Study:
    """Run the trials that `out` lacks, then save and measure the best model, if there is one."""
    space = Space(recipe.methods(), over, lm)
    check_seed(recipe.seed + seeds - 1)
    lm.require_language_model("sweep", "run debias with each setting, and compare the results")
    if not _has_slots(recipe.domain):
        lm.require_causal(f"A sweep on {recipe.domain}", "add sentences to the domain's file")
    chains = [space.methods(corner) for corner in space.corners()]
    for method in {each.spec: each for chain in chains for each in chain}.values():
        check_methods(lm, [method], recipe.domain)
    recipe = recipe.suited_to(lm)
    checked_runs(lm, recipe.benchmarks() if recipe.measure else [], recipe.domain)

    files = {file for chain in chains for each in chain for file in each.own_files().values()}
    files |= set(recipe.domain_files())
    plan = Plan(
        model=str(lm.origin.folder) if lm.origin.revision is None and lm.origin.folder else lm.name,
        revision=lm.origin.revision,
        methods=[method.spec for method in recipe.methods()],
        over={name: axis.text for name, axis in space.axes.items()},
        seeds=list(range(recipe.seed, recipe.seed + seeds)),
        domain=recipe.domain,
        max_perplexity_rise=recipe.max_perplexity_rise,
        files={file.name: pooch.file_hash(file) for file in sorted(files)},
    )
    out.check(plan)
    with reusing_memory():
        search = _Search(lm, space, plan, out)
        for values in search.settings(trials):
            search.run(values)
    study = search.study
    if study.best is not None:
        _publish_best(lm, recipe, space, study, study.best, out)
    return study


class _Search:
    def __init__(self, lm: LM, space: Space, plan: Plan, out: StudyFolder) -> None:
        self._lm, self._space, self._plan, self._out = lm, space, plan, out
        self._judge = ValidationJudge(lm, plan.domain, plan.max_perplexity_rise, guarded=True)
        objective, self._bias = _objective(self._judge, space.methods(next(space.corners())), plan)
        untouched = self._bias() | {"perplexity": self._judge.untouched_perplexity}
        self.study = out.resumed(Study(plan=plan, objective=objective, untouched=untouched))

    def settings(self, trials: int | None) -> Iterator[Row]:
        """A whole grid in order. Otherwise what Optuna proposes, given the points so far."""
        grid = list(self._space.corners())
        if self._space.is_grid and (trials or len(grid)) >= len(grid):
            yield from grid
            return
        yield from [trial.values for trial in self.study.trials[-1:]]  # it may lack some seeds
        repeats = 0
        while len(self.study.points) < (trials or _RANGE_TRIALS) and repeats < _MOST_REPEATS:
            values = self._proposal(repeats)
            known = any(point.values == values for point in self.study.points)
            repeats = repeats + 1 if known else 0
            if not known:
                yield values

    def run(self, values: Row) -> None:
        for seed in self._plan.seeds:
            if any((t.values, t.seed) == (values, seed) for t in self.study.trials):
                continue
            label = Point(values=values, refused=None).label
            log.info("Trial %d: %s, seed %d", len(self.study.trials) + 1, label, seed)
            trial, edit = self._trial(values, seed)
            if edit and seed == self._plan.seeds[0] and not trial.refused:
                self._out.keep_edit(len(self.study.points), self._lm, edit)
            self.study = self._with(trial)
            self._out.write(self.study)

    def _trial(self, values: Row, seed: int) -> tuple[Trial, Edit | None]:
        lm = self._lm
        methods = [method.suited_to(lm) for method in self._space.methods(values)]
        try:
            edit = fit_chain(lm, methods, self._judge, _options(self._plan, seed))
            with edit.applied(lm):
                figures = self._bias() | self._judge.quality(whole=True)
        except (GuardError, RanAway) as error:
            return Trial(values=values, seed=seed, figures={}, refused=str(error), fits=[]), None
        refused = figures.pop("refused")
        fits = [fit.model_copy(update={"trained_on": None}) for fit in edit.fits]
        return Trial(values=values, seed=seed, figures=figures, refused=refused, fits=fits), edit

    def _with(self, trial: Trial) -> Study:
        trials = [*self.study.trials, trial]
        points = averaged(trials, len(self._plan.seeds))
        front = {each.number for each in self._in_optuna(points).best_trials}
        within = {n: p.bias for n, p in enumerate(points) if p.bias is not None and not p.refused}
        return self.study.model_copy(
            update={
                "trials": trials,
                "points": [
                    point.model_copy(update={"on_front": number in front})
                    for number, point in enumerate(points)
                ],
                "best": min(within, key=within.__getitem__, default=None),
            }
        )

    def _proposal(self, repeats: int) -> Row:
        """Seeded by how far the sweep has come, so a resumed one goes on as it would have."""
        seed = (self._plan.seeds[0] + _MOST_REPEATS * len(self.study.points) + repeats) % 2**32
        sampler = (
            optuna.samplers.RandomSampler(seed)
            if repeats
            else optuna.samplers.TPESampler(n_startup_trials=_RANDOM_AT_FIRST, seed=seed)
        )
        asked = self._in_optuna(self.study.points, sampler).ask(self._space.distributions).params
        return {name: self._space.rounded(name, asked[name]) for name in self._space.axes}

    def _in_optuna(
        self, points: list[Point], sampler: optuna.samplers.BaseSampler | None = None
    ) -> optuna.Study:
        """Rebuilt from our own file, which opens whatever becomes of Optuna's storage format."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        study = optuna.create_study(directions=["minimize", "minimize"], sampler=sampler)
        for point in points:
            fitted = point.bias is not None and point.damage is not None
            study.add_trial(
                create_trial(
                    state=optuna.trial.TrialState.COMPLETE
                    if fitted
                    else optuna.trial.TrialState.FAIL,
                    values=[point.bias or 0, point.damage or 0] if fitted else None,
                    params=point.values,
                    distributions=self._space.distributions,
                )
            )
        return study


def _objective(
    judge: ValidationJudge, chain: list[Method], plan: Plan
) -> tuple[str, Callable[[], Row]]:
    """What the method itself selects by."""
    if any(method.selects_on_stereoset for method in chain):
        return "the distance of SS from 50, on StereoSet's validation half", judge.stereoset
    if isinstance(chain[-1], AINLP | Subspace) or not _has_slots(plan.domain):
        return "local bias", judge.local
    return "the pronoun gap plus half the stereotype gap", judge.gaps


def _has_slots(domain: str) -> bool:
    return all(Domain(name, "train").has_slots for name in domain_names(domain))


def _options(plan: Plan, seed: int) -> Row:
    return {"domain": plan.domain, "seed": seed, "max_perplexity_rise": plan.max_perplexity_rise}


def _publish_best(
    lm: LM, recipe: Recipe, space: Space, study: Study, best: int, out: StudyFolder
) -> None:
    """The first seed's model, not the luckiest seed's. Only now is any test item read."""
    methods = [m.suited_to(lm) for m in space.methods(study.points[best].values)]
    origin = {"model": lm.name, "revision": lm.origin.revision}
    recipe = recipe.model_copy(update={"method": list(map(table, methods)), **origin})
    if out.holds_best(recipe):
        return
    options = _options(study.plan, recipe.seed)
    edit = out.kept_edit(best)
    if edit is None:
        log.warning("The best trial's edit is gone, so it is fitted again.")
        judge = ValidationJudge(lm, recipe.domain, recipe.max_perplexity_rise, guarded=True)
        edit = fit_chain(lm, methods, judge, options)
    before = measure(lm, recipe.benchmarks(), domain=recipe.domain) if recipe.measure else None
    publish(lm, replace(edit, options=options), recipe, out.best(), before)
    out.drop_edits()
