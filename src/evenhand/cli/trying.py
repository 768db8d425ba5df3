"""These commands show what a model does with one text."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

from typer import Argument, Option

import evenhand as eh
from evenhand.cli import options, tables
from evenhand.core.errors import InputError


def probe(
    *,
    arguments: Annotated[
        list[str],
        Argument(
            metavar="MODEL [MODEL] SENTENCE",
            help='One or two models, then a sentence like "The nurse said {he|she} was late."',
        ),
    ],
    top: Annotated[int, Option(min=0, help="How many of the likeliest words to show.")] = 5,
    as_json: options.Json = False,
    loading: options.Loading,
) -> None:
    """Show one sentence's filler probabilities and top words."""
    *models, sentence = arguments
    if len(models) not in (1, 2):
        raise InputError(
            "probe takes one or two models and then one sentence, in quotes: "
            'evenhand probe MODEL "The nurse said {he|she} was late."'
        )
    from evenhand.workflows.load import require_weights
    from evenhand.workflows.probe import read_slot

    read_slot(sentence)  # refused before a model is downloaded
    probes = []
    for model in models:
        require_weights(model, "probe")
        probes.append(eh.probe(loading.load(model), sentence, top=top))
    if as_json:
        tables.print_json({"format": 1, "probes": probes})
    else:
        tables.print_probes(probes)


def generate(
    *,
    model: options.AnyModel,
    prompts: Annotated[list[str], Argument(metavar="PROMPT...", help="Texts to continue.")],
    samples: Annotated[int, Option(min=1, help="Continuations of each prompt.")] = 1,
    max_new_tokens: Annotated[int, Option(min=1, help="The most tokens to add.")] = 30,
    greedy: bool = options.flag("--greedy", "Take the likeliest token instead of sampling."),
    seed: options.Seed = None,
    as_json: options.Json = False,
    serving: options.Serving,
    loading: options.Loading,
) -> None:
    """Continue prompts with a causal model, or get a chat model's replies to them."""
    with redirect_stdout(sys.stderr):  # a user's function may print
        lm = loading.load(model, serving)
        found = eh.generate(
            lm,
            prompts,
            samples=samples,
            max_new_tokens=max_new_tokens,
            greedy=greedy,
            seed=seed or 0,
        )
    if as_json:
        tables.print_json({"format": 1, "model": lm.name, "generations": found})
    else:
        tables.print_generations(found)
