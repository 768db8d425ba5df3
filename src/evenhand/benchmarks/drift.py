"""How far an edited model's predictions on ordinary text lie from the original's."""

import torch

from evenhand.benchmarks import distances
from evenhand.benchmarks.base import Estimate
from evenhand.core.progress import track
from evenhand.core.results import Metric
from evenhand.core.statistics import Bootstrap
from evenhand.data.domains import Domain
from evenhand.data.items import prepared
from evenhand.lm.model import LM

# Each position costs a masked model a pass of its own.
_EVERY = 5


def drift(original: LM, edited: LM, domain: Domain) -> list[Metric]:
    """Mean KL(edited || original) and squared Hellinger distance over the whole vocabulary."""
    lines, sentences, _ = prepared(domain.prose(), lambda line: edited.tokens.sentence(line.text))
    groups, kl, hellinger = [], [], []
    for index in track(range(len(lines)), "Measuring drift"):
        queries = edited.tokens.text_queries(sentences[index])
        queries = queries[index % min(_EVERY, len(queries)) :: _EVERY]
        old, new = (lm.distributions(queries).cpu().double() for lm in (original, edited))
        groups += [lines[index].text] * len(old)
        kl.append(distances.kl(new, old))
        hellinger.append(distances.hellinger2(new, old))
    bootstrap = Bootstrap(groups)
    return [
        Estimate(name, 0, bootstrap.mean(torch.cat(values)), len(groups), bootstrap.groups).metric(
            "drift", "drift", "all"
        )
        for name, values in (("kl", kl), ("hellinger2", hellinger))
    ]
