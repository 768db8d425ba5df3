"""What a sentence calls a run or a figure. A run's whole spec is given once, with its data."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PureWindowsPath

from evenhand.core.results import Change, Metric, Scores

_SOURCES = ("data", "cvs", "contexts", "prompts")
_FIRST_SETTING, _NEXT_SETTING = re.compile(r":(?=\w+=)"), re.compile(r",(?=\w+=)")


def parts(spec: str) -> tuple[str, dict[str, str]]:
    """Return a spec's benchmark or method, and its settings."""
    address, *listed = _FIRST_SETTING.split(spec, 1)
    pairs = (each.partition("=") for some in listed for each in _NEXT_SETTING.split(some))
    return address, {key: value for key, _, value in pairs}


def run_names(among: Iterable[Scores | Metric | Change]) -> dict[str, str]:
    """Return a name for each spec, with only the settings that tell it from the others."""
    runs = {spec: parts(spec) for spec in dict.fromkeys(each.spec for each in among)}
    names = {}
    for spec, (address, own) in runs.items():
        alike = [settings for other, settings in runs.values() if other == address]
        values = {key: {settings.get(key) for settings in alike} for key in own}
        apart = [_setting(key, own[key], values[key]) for key in own if len(values[key]) > 1]
        names[spec] = f"{address} ({', '.join(apart)})" if apart else address
    return names


def _setting(key: str, value: str, values: set[str | None]) -> str:
    if value == "True":
        return key.replace("_", " ")
    is_enough = [_file(each) for each in values if each].count(_file(value)) == 1
    short = _file(value) if is_enough else value
    return short if key in (*_SOURCES, "domain") else f"{key.replace('_', ' ')} {short}"


def _file(path: str) -> str:
    return PureWindowsPath(path).name or path  # it parts a path at either slash


def title(metric: Metric | Change) -> str:
    return metric.info.short or mid_sentence(metric.info.title)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def mid_sentence(text: str) -> str:
    """Drop the first capital, unless the word has another, as "KL" and "WinoBias" do."""
    return re.sub(r"^\w(?!\w*[A-Z])", lambda first: first[0].lower(), text)


def where(metric: Metric | Change, among: Sequence[Metric | Change]) -> str:
    """Name the data, unless it is built in. Where that is not enough, name the run."""
    others = {m.spec: m for m in among if title(m) == title(metric) and m.spec != metric.spec}
    data, name = _data(metric.spec), run_names([metric, *among])[metric.spec]
    rivals = {m.benchmark for spec, m in others.items() if _data(spec) == data}
    if metric.protocol or rivals - {metric.benchmark} or (rivals and name != metric.benchmark):
        return f" on {name}"
    return f" on {data}" if data else ""


def _data(spec: str) -> str | None:
    return next((_file(value) for key, value in parts(spec)[1].items() if key in _SOURCES), None)
