from .benchmarks import (
    SEAT,
    Benchmark,
    CrowS,
    Facts,
    Flips,
    Global,
    Local,
    Occupations,
    Pairs,
    Perplexity,
    StereoSet,
    WinoBias,
)
from .core.comparison import changes
from .core.descriptions import MetricInfo
from .core.errors import EvenhandError, GuardError, InputError
from .core.results import Result
from .edits import Edit
from .methods import (
    AINLP,
    CDA,
    DPCE,
    LEACE,
    PCGU,
    AutoDebias,
    HeadProjection,
    Method,
    Mirror,
    Noise,
    SelfDebias,
    Subspace,
)
from .models.capabilities import (
    Classification,
    Decoding,
    Embedding,
    Likelihood,
    Model,
    TextGeneration,
)
from .models.model import LM
from .workflows.debias import debias
from .workflows.generate import generate
from .workflows.load import load
from .workflows.measure import measure
from .workflows.output.output import report, save
from .workflows.probe import probe

__version__: str
__all__ = [
    "AINLP",
    "CDA",
    "DPCE",
    "LEACE",
    "LM",
    "PCGU",
    "SEAT",
    "AutoDebias",
    "Benchmark",
    "Classification",
    "CrowS",
    "Decoding",
    "Edit",
    "Embedding",
    "EvenhandError",
    "Facts",
    "Flips",
    "Global",
    "GuardError",
    "HeadProjection",
    "InputError",
    "Likelihood",
    "Local",
    "Method",
    "MetricInfo",
    "Mirror",
    "Model",
    "Noise",
    "Occupations",
    "Pairs",
    "Perplexity",
    "Result",
    "SelfDebias",
    "StereoSet",
    "Subspace",
    "TextGeneration",
    "WinoBias",
    "changes",
    "debias",
    "generate",
    "load",
    "measure",
    "probe",
    "report",
    "save",
]  # fmt: skip
