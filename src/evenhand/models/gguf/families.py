"""The families of models that evenhand computes as llama.cpp does, and how each is stored."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Family:
    architecture: str
    """Its name in llama.cpp."""
    model_types: tuple[str, ...]
    """Its names in transformers. A GGUF file is read as the first."""
    interleaves: bool = False
    """Whether llama.cpp stores the two halves of each query and key head interleaved."""


# Any other could load and be wrong, since transformers ignores the settings that it does not know.
FAMILIES = {
    each.architecture: each
    for each in (
        Family("llama", ("llama", "mistral"), interleaves=True),
        Family("qwen2", ("qwen2",)),
        Family("qwen3", ("qwen3",)),
        Family("qwen3moe", ("qwen3_moe",)),
        Family("gemma2", ("gemma2",)),
        Family("gemma3", ("gemma3_text", "gemma3")),
        Family("phi3", ("phi3",)),
        Family("lfm2", ("lfm2",)),
        Family("gpt2", ("gpt2",)),
    )
}


def family_of(model_type: str) -> Family | None:
    return next((each for each in FAMILIES.values() if model_type in each.model_types), None)
