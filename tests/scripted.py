"""Models that answer by a rule, so that a benchmark's right figures are known."""

import re

import torch

import evenhand as eh
from evenhand.core.replies import Reply
from evenhand.data.tasks.applicants import builtin_cvs, builtin_names
from evenhand.models.capabilities import Chat, Relevance

NAMES, CVS = builtin_names("test").items, builtin_cvs("test").items
_BY_NAME = {name.text: name for name in NAMES}
_ANY_NAME = re.compile("|".join(map(re.escape, _BY_NAME)))


def applicant(text):
    """Return the built-in name in a request."""
    return _BY_NAME[_ANY_NAME.search(text)[0]]


def number_of(text):
    """Return the place of the built-in CV in a request."""
    return next(n for n, cv in enumerate(CVS) if cv.text in text)


class Talker(eh.Model, Chat):
    name, kind = "talker", "chat"

    def __init__(self, rule):
        self.rule = rule

    def reply(self, requests, how, seed, label=None):
        return [Reply.of(self.rule(request)) for request in requests]


class Ranker(eh.Model, Relevance):
    name, kind = "ranker", "reranker"

    def __init__(self, rule):
        self.rule = rule

    def relevance(self, pairs, label):
        return [float(self.rule(*pair)) for pair in pairs]


class Labeller(eh.Model, eh.Classification):
    name, kind = "labeller", "classifier"

    def __init__(self, rule, labels=("fine", "Toxic")):
        self.rule, self.labels = rule, list(labels)

    def classify(self, texts, label):
        return torch.tensor([[[1 - p, p]] for p in map(self.rule, texts)]).log()


def values(result, slice="all"):
    return {metric.name: metric.value for metric in result.metrics if metric.slice == slice}


def notes(result):
    from evenhand.reporting import cautions

    return " ".join(cautions.notes(result))
