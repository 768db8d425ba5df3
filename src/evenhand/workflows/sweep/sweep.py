"""A sweep searches a method's settings for the least bias and damage, on validation data."""

from collections.abc import Sequence
from dataclasses import replace

import optuna

from evenhand.core.progress import log, only_warnings
from evenhand.core.results import Row
from evenhand.core.study import Plan, Study
from evenhand.data.domains.attribute import joined
from evenhand.data.files.text import file_hash
from evenhand.models import distributed
from evenhand.models.capabilities import CausalLogits, Logits
from evenhand.models.model import LM
from evenhand.workflows.debias import check_methods, check_seed, fit_chain
from evenhand.workflows.measure import checked_runs, measure
from evenhand.workflows.memory import announce_memory
from evenhand.workflows.output.exporters import exporter_for
from evenhand.workflows.output.folder import ModelFolder
from evenhand.workflows.output.output import publish
from evenhand.workflows.recipe import Recipe
from evenhand.workflows.scopes import attributes_for
from evenhand.workflows.sweep.search import Search
from evenhand.workflows.sweep.space import Space
from evenhand.workflows.sweep.study_folder import StudyFolder


def sweep(
    lm: LM, recipe: Recipe, over: Sequence[str], seeds: int, trials: int | None, out: StudyFolder
) -> Study:
    """Run the trials that `out` lacks, then save and measure the best model, if there is one."""
    out.spare(*lm.origin.paths())
    # A sweep varies the settings of the methods that swap words, unless it is given others.
    chain = recipe.model_copy(update={"domain": "gender"}).suited_to(lm).method
    domain = recipe.domain or joined(each.name for each in attributes_for(chain, None))
    recipe = recipe.suited_to(lm).model_copy(update={"method": chain, "domain": domain})
    defaults = {each.address: out.defaults(each) for each in recipe.method}
    named = ((each, each.model_dump(exclude_unset=True)) for each in recipe.method)
    begun = [type(each)(**defaults[each.address] | given) for each, given in named]
    recipe = recipe.model_copy(update={"method": begun})
    space = Space(recipe.method, over, lm)
    check_seed(recipe.seed + seeds - 1)
    if lm.offers(Logits) and not all(each.has_slots for each in recipe.attributes):
        lm.require(
            CausalLogits, f"A sweep on {recipe.domain}", "add sentences to the domain's file"
        )
    chains = [space.methods(corner) for corner in space.corners()]
    for method in {each.spec: each for chain in chains for each in chain}.values():
        check_methods(lm, [method], recipe.attributes)
    if lm.origin.gguf:  # an edit that is no LoRA could not be saved at the end
        exporter_for(recipe, False, lm).check(lm, recipe.method)
    checked_runs(lm, recipe.measured_on, domain)

    files = {file for chain in chains for each in chain for file in each.own_files().values()}
    files |= set(recipe.domain_files())
    out.spare(*files)
    plan = Plan(
        model=lm.origin.address,
        revision=lm.origin.revision,
        methods=[each.spec_under(defaults[each.address]) for each in begun],
        defaults=defaults,
        over=space.over,
        seeds=list(range(recipe.seed, recipe.seed + seeds)),
        domain=domain,
        max_perplexity_rise=recipe.max_perplexity_rise,
        reading={k: v for k, v in recipe.reading().items() if v is not None},
        files={file.name: file_hash(file) for file in sorted(files)},
    )
    out.check(plan)
    announce_memory(lm, [method for chain in chains for method in chain])
    with only_warnings(optuna.logging.get_logger("optuna")):
        search = Search(lm, space, plan, out)
        for settings in search.rounds(trials):
            search.run(settings)
    if search.study.best is not None:
        _publish_best(lm, recipe, search, search.study.points[search.study.best].values, out)
    distributed.on_main_process(out.finish)
    return search.study


def _publish_best(lm: LM, recipe: Recipe, search: Search, values: Row, out: StudyFolder) -> None:
    """Save and measure the model of the best setting.

    It is the first seed's model, not the luckiest seed's. Only now is any test item read.
    """
    recipe = recipe.of(lm).model_copy(update={"method": search.methods(values)})
    if distributed.on_main_process(lambda: out.holds_best(recipe)):
        return
    options = search.study.plan.options(recipe.seed)
    trial = next(t for t in search.study.trials if (t.values, t.seed) == (values, recipe.seed))
    if (edit := out.kept_edit(trial)) is None:
        log.warning("The best trial's edit is gone, so it is fitted again.")
        edit = fit_chain(lm, recipe.method, search.guard, options)
    before = measure(lm, recipe.benchmark, domain=recipe.domain) if recipe.measure else None
    best = ModelFolder(out.path / "best", overwrite=True)
    publish(lm, replace(edit, options=options), recipe, best, before)
