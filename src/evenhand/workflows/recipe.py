"""A `recipe.toml` holds everything that decides a run's result, and nothing about the machine."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ConfigDict, InstanceOf, ValidationError

from evenhand.benchmarks import BENCHMARKS, Benchmark, Flips, Labelled, StereoSet
from evenhand.core.errors import InputError, unknown
from evenhand.core.migration import FORMAT, migrated
from evenhand.core.report_folder import RECIPE, find_file
from evenhand.core.settings import Settings, UserFile, build, explain, user_files
from evenhand.core.stored import check_format
from evenhand.data.domains.attribute import Attribute
from evenhand.data.files.text import check_exists, read_toml
from evenhand.methods import METHODS, Method, Mirror
from evenhand.models.capabilities import Classification, Model, Weights
from evenhand.models.model import LM
from evenhand.workflows.debias import check_options, chosen_methods
from evenhand.workflows.measure import built_ins, chosen_benchmarks, held_out
from evenhand.workflows.scopes import attributes_for, default_methods

_TABLES: dict[str, Any] = {"method": METHODS, "benchmark": BENCHMARKS}


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT
    model: str | None = None
    revision: str | None = None
    kind: str | None = None
    system: str | None = None
    query_prefix: str | None = None
    document_prefix: str | None = None
    domain: str | None = None
    seed: int = 0
    max_perplexity_rise: float = 2.0
    allow_no_gain: bool = False
    measure: bool = True
    rounding: bool = True
    dtype: str = "float32"
    save_dtype: str | None = None
    patch: bool = False
    adapter: bool = False
    gguf: bool = False
    method: list[InstanceOf[Method]] = []
    benchmark: list[InstanceOf[Benchmark]] = []

    # Which built-in benchmarks and methods suit the model is known only once it has loaded.
    _awaits_methods: bool = False
    _awaits_built_ins: bool = False

    @classmethod
    def read(cls, file: Path) -> "Recipe":
        """Open a recipe, or the one that belongs to a folder that `debias` wrote."""
        file = find_file(file, RECIPE)
        stored = read_toml(file)
        check_format(stored.get("format"), FORMAT, file)
        for key in stored.keys() - cls.model_fields.keys():
            raise unknown("recipe key", key, cls.model_fields)
        for key in _TABLES:
            tables = stored.setdefault(key, [])
            if not (isinstance(tables, list) and all(isinstance(each, dict) for each in tables)):
                raise InputError(f"In {file}, write each {key} as a [[{key}]] table.")
        stored = migrated(cls.__name__, stored)
        for key, known in _TABLES.items():
            stored[key] = [build(each, known, key) for each in stored[key]]
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(f"In {file}, {explain(error)}.") from None

    def overridden(
        self,
        methods: Sequence[str] | None,
        benchmarks: Sequence[str] | None,
        text: UserFile | None = None,
        **options: Any,
    ) -> "Recipe":
        """Return the recipe with the command line's options, checked and with all defaults set."""
        given = {key: value for key, value in options.items() if value is not None}
        if given.get("model", self.model) != self.model:
            given.setdefault("revision", None)  # a commit of the other model
            given.setdefault("kind", None)
        if given.get("patch") or given.get("adapter") or given.get("gguf"):
            given = {"save_dtype": None, "patch": False, "adapter": False, "gguf": False} | given
        chain = chosen_methods(methods or self.method)
        chain = _trained_on(text, chain) if text else chain
        on = chosen_benchmarks(benchmarks or self.benchmark, list)
        are_named = bool(benchmarks or self.benchmark)
        if any(method.selects_on_stereoset for method in chain):
            on = held_out(on if are_named else [*on, StereoSet(protocol="pcgu")])
        on = _seeded(on, given.get("seed", self.seed), None if benchmarks else self.seed)
        recipe = self.model_copy(update=given | {"method": chain, "benchmark": on})
        recipe._awaits_built_ins = "public" in (benchmarks or []) or not are_named
        recipe._awaits_methods = not (methods or self.method)
        check_options(**recipe.options())
        for settings in recipe._in_use():  # found out now, not after the model has loaded
            for file in settings.named_files().values():
                check_exists(file)
            settings.fetch()
        return recipe

    def suited_to(self, model: Model) -> "Recipe":
        """Return the recipe with the model's own defaults, where those were asked for."""
        chain = self.method
        if self._awaits_methods and model.offers(Weights):
            chain = default_methods(model, next(iter(user_files(chain)), None), self.domain)
        if not self._awaits_built_ins:
            return self.model_copy(update={"method": chain})
        on = [*_seeded(built_ins(model, self.domain), self.seed), *self.benchmark]
        texts = user_files(self.method)[:1] if model.offers(Classification) else []
        labels = [each.labelling for each in chain if isinstance(each, Mirror) and each.label][:1]
        for file in texts:
            on += [Flips.reading(file, held_out=True, names=names) for names in (False, True)]
            on += [Labelled.reading(file, held_out=True, **how) for how in labels]
        return self.model_copy(update={"method": chain, "benchmark": list(dict.fromkeys(on))})

    def of(self, lm: LM) -> "Recipe":
        """Return the recipe with the model that it ran on, and how that was read."""
        read = {key: getattr(lm.reading, key) for key in self.reading()}
        return self.model_copy(update={"model": lm.name, "revision": lm.origin.revision, **read})

    def reading(self) -> dict[str, Any]:
        """Return the keyword arguments of `load` that say how the model is read."""
        return self.model_dump(include={"kind", "system", "query_prefix", "document_prefix"})

    def options(self) -> dict[str, Any]:
        """Return the keyword arguments that make `debias` repeat this fit."""
        return self.model_dump(include={"domain", "seed", "max_perplexity_rise", "allow_no_gain"})

    @property
    def measured_on(self) -> list[Benchmark]:
        return self.benchmark if self.measure else []

    def inputs(self) -> list[Path]:
        """Return all that the run reads on this machine, the model aside."""
        return [path for each in self._in_use() for path in each.inputs()] + self.domain_files()

    def domain_files(self) -> list[Path]:
        return [each.file for each in self.attributes if each.file]

    @property
    def attributes(self) -> list[Attribute]:
        """Return the domains that the methods cover."""
        return attributes_for(self.method, self.domain)

    def _in_use(self) -> list[Settings]:
        return [*self.method, *self.measured_on]

    def toml(self) -> str:
        """Return the file's text. Paths are made absolute, so that it works from any folder."""
        stored = self.model_dump(exclude_none=True, exclude=set(_TABLES))
        if self.model and Path(self.model).exists():
            stored["model"] = str(Path(self.model).absolute())
        names = (str(each.file.absolute()) if each.file else each.name for each in self.attributes)
        if self.domain_files():
            stored["domain"] = ",".join(names)
        parts = [tomli_w.dumps(stored)]
        for key in _TABLES:
            for each in getattr(self, key):
                entry = {"name": each.address, **each.model_dump(mode="json", exclude_none=True)}
                entry |= {name: str(file.absolute()) for name, file in each.named_files().items()}
                parts.append(f"[[{key}]]\n{tomli_w.dumps(entry)}")
        return "\n".join(parts)


def _trained_on(text: UserFile, chain: list[Method]) -> list[Method]:
    learners = [method for method in chain if "text" in type(method).model_fields]
    if not learners:
        raise InputError(
            f"{chain[0].name} does not learn from plain text: leave out --text, or use mirror, "
            "ainlp or cda."
        )
    given = {"text": str(text), "column": text.column, "sheet": text.sheet}
    given = {key: value for key, value in given.items() if value}
    return [m.model_copy(update=given) if m in learners else m for m in chain]


def _seeded(benchmarks: list[Benchmark], seed: int, earlier: int | None = None) -> list[Benchmark]:
    """Give the run's seed to each benchmark that takes one, unless it was given its own.

    A written recipe spells out every seed, so one that equals the `earlier` run's is not its own.
    """

    def seeded(each: Benchmark) -> Benchmark:
        own = dict(each).get("seed", seed)
        is_given = "seed" in each.model_fields_set and own != earlier
        if own == seed or is_given:
            return each
        type(each)(**dict(each) | {"seed": seed})  # refuses one that is out of its range
        return each.model_copy(update={"seed": seed})

    return list(dict.fromkeys(map(seeded, benchmarks)))
