"""`recipe.toml`: everything that decides a run's result, and nothing about the machine."""

from pathlib import Path
from typing import Any

import tomli_w
from pydantic import BaseModel, ConfigDict, ValidationError

from evenhand.benchmarks import BENCHMARKS, Benchmark, Flips, Global, StereoSet
from evenhand.core.errors import InputError, unknown
from evenhand.core.results import check_format
from evenhand.core.settings import Settings, UserFile, build, explain, user_files
from evenhand.data.domains.domain import Domain, domain_names
from evenhand.data.files.text import check_exists, read_toml
from evenhand.methods import METHODS, Method
from evenhand.models.model import LM
from evenhand.workflows.debias import check_options, chosen_methods
from evenhand.workflows.measure import built_ins, chosen_benchmarks, held_out, planned_metrics
from evenhand.workflows.upgrades import upgraded_method

FORMAT = 1

Table = dict[str, Any]


class Recipe(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT
    model: str | None = None
    revision: str | None = None
    domain: str = "gender"
    seed: int = 0
    max_perplexity_rise: float = 2.0
    measure: bool = True
    method: list[Table] = []
    benchmark: list[Table] = []
    # Which built-in benchmarks suit the model is known only once it has loaded.
    _awaits_built_ins: bool = False

    @classmethod
    def read(cls, file: Path) -> "Recipe":
        stored = read_toml(file.expanduser())
        check_format(stored.get("format"), FORMAT, file)
        for key in stored.keys() - cls.model_fields.keys():
            raise unknown("recipe key", key, cls.model_fields)
        try:
            recipe = cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(f"In {file}, {explain(error)}.") from None
        return recipe.model_copy(update={"method": list(map(upgraded_method, recipe.method))})

    def overridden(
        self,
        methods: list[str],
        benchmarks: list[str],
        text: UserFile | None = None,
        **options: Any,
    ) -> "Recipe":
        """With what the command line gave, checked, and with every default spelled out."""
        given = {key: value for key, value in options.items() if value is not None}
        if given.get("model", self.model) != self.model:
            given.setdefault("revision", None)  # a commit of the other model
        chain = chosen_methods(methods or self.methods())
        chain = _trained_on(text, chain) if text else chain
        on = chosen_benchmarks(benchmarks or self.benchmarks(), list)
        if options.get("seed") is not None:
            on = [_seeded(each, options["seed"]) for each in on]
        if any(method.selects_on_stereoset for method in chain):
            on = held_out(on if benchmarks or self.benchmark else [*on, StereoSet(protocol="pcgu")])
        given |= {"method": list(map(table, chain)), "benchmark": list(map(table, on))}
        recipe = self.model_copy(update=given)
        recipe._awaits_built_ins = "public" in benchmarks or not (benchmarks or self.benchmark)
        check_options(**recipe.options())
        # Found out now, not after the model has loaded.
        for file in recipe.files():
            check_exists(file)
        for settings in recipe._in_use():
            settings.fetch()
        return recipe

    def suited_to(self, lm: LM) -> "Recipe":
        """With the built-in benchmarks for this model, if those were asked for."""
        if not self._awaits_built_ins:
            return self
        on = dict.fromkeys([*built_ins(lm, self.domain), *self.benchmarks()])
        texts = user_files(self.methods())
        if lm.kind == "classifier" and texts:
            on[Flips.reading(texts[0], held_out=True)] = None
        return self.model_copy(update={"benchmark": list(map(table, on))})

    def options(self) -> Table:
        """Those of `debias`."""
        return self.model_dump(include={"domain", "seed", "max_perplexity_rise"})

    def methods(self) -> list[Method]:
        return [build(entry, METHODS, "method") for entry in self.method]

    def benchmarks(self) -> list[Benchmark]:
        return [build(entry, BENCHMARKS, "benchmark") for entry in self.benchmark]

    def planned_metrics(self) -> dict[str, tuple[str, ...]]:
        return planned_metrics(self.benchmarks() if self.measure else [])

    def files(self) -> list[Path]:
        """The user's data files that the run reads."""
        files = [file for settings in self._in_use() for file in settings.named_files().values()]
        return files + self.domain_files()

    def inputs(self) -> list[Path]:
        """Return all that the run reads on this machine, the model aside."""
        return [path for each in self._in_use() for path in each.inputs()] + self.domain_files()

    def domain_files(self) -> list[Path]:
        return [data.file for data in self._domains() if data.file]

    def _domains(self) -> list[Domain]:
        return [Domain(name, "train") for name in domain_names(self.domain)]

    def _in_use(self) -> list[Settings]:
        return [*self.methods(), *(self.benchmarks() if self.measure else [])]

    def toml(self) -> str:
        """Paths are made absolute, so that the recipe works from any folder."""
        stored = self.model_dump(exclude_none=True, exclude={"method", "benchmark"})
        if self.model and Path(self.model).is_dir():
            stored["model"] = str(Path(self.model).absolute())
        names = (str(data.file.absolute()) if data.file else data.name for data in self._domains())
        stored["domain"] = ",".join(names)
        parts = [tomli_w.dumps(stored)]
        for key, listed in (("method", self.methods()), ("benchmark", self.benchmarks())):
            for settings in listed:
                entry = {name: v for name, v in table(settings).items() if v is not None}
                entry |= {
                    name: str(file.absolute()) for name, file in settings.named_files().items()
                }
                parts.append(f"[[{key}]]\n{tomli_w.dumps(entry)}")
        return "\n".join(parts)


def table(settings: Settings) -> Table:
    return {"name": settings.address, **settings.model_dump(mode="json")}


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


def _seeded(benchmark: Benchmark, seed: int) -> Benchmark:
    if isinstance(benchmark, Global) and "seed" not in benchmark.model_fields_set:
        return benchmark.model_copy(update={"seed": seed})
    return benchmark
