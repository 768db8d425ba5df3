"""The config that makes transformers compute what llama.cpp does from a file.

transformers' own reading drops the scaling of positions, which Llama 3.1 and Gemma 3 have, and
takes several sizes from the defaults of a family's class.
"""

from typing import Any

from transformers import AutoConfig
from transformers.integrations.gguf.gguf_config_mapping import GGUF_CONFIG_ARCHS, get_gguf_config

from evenhand.core.errors import InputError
from evenhand.models.gguf.file import ASK_A_SERVER, GgufFile

_SETTINGS = {
    "max_position_embeddings": "context_length",
    "num_hidden_layers": "block_count",
    "hidden_size": "embedding_length",
    "intermediate_size": "feed_forward_length",
    "num_attention_heads": "attention.head_count",
    "rms_norm_eps": "attention.layer_norm_rms_epsilon",
    "layer_norm_epsilon": "attention.layer_norm_epsilon",
    "attn_logit_softcapping": "attn_logit_softcapping",
    "final_logit_softcapping": "final_logit_softcapping",
    "num_experts": "expert_count",
    "num_experts_per_tok": "expert_used_count",
    "moe_intermediate_size": "expert_feed_forward_length",
}
_THETA = 10_000.0
# llama.cpp tells the 27B models, whose attention has another scale, by their number of layers.
_LARGEST_GEMMA = {"gemma2": 46, "gemma3": 62}


def config_of(file: GgufFile) -> Any:
    model_type = file.family().model_types[0]
    if file.architecture in GGUF_CONFIG_ARCHS:  # these it reads in full
        return AutoConfig.for_model(**get_gguf_config(file.metadata, file.tensor_names))
    found: dict[str, Any] = _stated(file, _SETTINGS)
    found |= {
        "vocab_size": file.metadata["tokenizer.ggml.tokens"],  # the header gives their number
        "tie_word_embeddings": "output.weight" not in file.tensor_names,
        "bos_token_id": file.metadata.get("tokenizer.ggml.bos_token_id"),
        "eos_token_id": file.metadata.get("tokenizer.ggml.eos_token_id"),
        "pad_token_id": None,
    }
    if model_type == "gpt2":
        return AutoConfig.for_model(model_type, n_inner=found.pop("intermediate_size"), **found)
    heads = found["num_attention_heads"]
    head = file.setting("attention.key_length", found["hidden_size"] // heads)
    found |= {
        "head_dim": head,
        "num_key_value_heads": file.setting("attention.head_count_kv", heads),
        "rope_parameters": _rope(file, head),
        "attention_bias": "blk.0.attn_q.bias" in file.tensor_names,
        "mlp_bias": "blk.0.ffn_up.bias" in file.tensor_names,
    }
    return AutoConfig.for_model(model_type, **found | _of_its_family(file, found))


def _stated(file: GgufFile, keys: dict[str, str]) -> dict[str, Any]:
    return {name: file.setting(key) for name, key in keys.items() if file.setting(key) is not None}


def _of_its_family(file: GgufFile, found: dict[str, Any]) -> dict[str, Any]:
    """Return what llama.cpp knows of a family without being told by the file."""
    if file.architecture == "qwen3moe":
        return {"norm_topk_prob": True}
    if file.architecture == "phi3":
        trained = file.setting("rope.scaling.original_context_length")
        return {"original_max_position_embeddings": trained or found["max_position_embeddings"]}
    if file.architecture not in _LARGEST_GEMMA:
        return {}
    is_largest = found["num_hidden_layers"] == _LARGEST_GEMMA[file.architecture]
    share = found["hidden_size"] // found["num_attention_heads"]
    own = {"query_pre_attn_scalar": share if is_largest else found["head_dim"]}
    own |= _stated(file, {"sliding_window": "attention.sliding_window"})
    if file.architecture == "gemma3":
        near = {"rope_type": "default", "rope_theta": file.setting("rope.freq_base_swa", _THETA)}
        far = found["rope_parameters"]
        own["rope_parameters"] = {"full_attention": far, "sliding_attention": near}
        if not own.get("sliding_window"):
            own["layer_types"] = ["full_attention"] * found["num_hidden_layers"]
    return own


def _rope(file: GgufFile, head: int) -> dict[str, Any]:
    rope = {"rope_type": "default", "rope_theta": file.setting("rope.freq_base", _THETA)}
    if (turned := file.setting("rope.dimension_count", head)) != head:
        rope["partial_rotary_factor"] = turned / head
    longest = file.setting("context_length")
    trained = file.setting("rope.scaling.original_context_length", longest)
    kind = file.setting("rope.scaling.type", "linear")
    factor = file.setting("rope.scaling.factor", file.setting("rope.scale_linear")) or 1.0
    factors = file.rope_factors()
    if kind == "none" or factor == 1:
        # Llama 3 stores a divisor for each frequency, which is what this kind of scaling takes.
        divided = {
            "rope_type": "longrope",
            "short_factor": factors.get("rope_factors_short", factors.get("rope_freqs")),
            "long_factor": factors.get("rope_factors_long", factors.get("rope_freqs")),
            "factor": longest / trained,
            "attention_factor": file.setting("rope.scaling.attn_factor", 1.0),
            "original_max_position_embeddings": trained,
        }
        return rope | divided if factors else rope
    is_tuned = any(".rope.scaling.yarn_" in key for key in file.metadata)
    if factors or is_tuned or kind not in ("linear", "yarn"):
        raise InputError(
            f"{file.name} scales its positions in a way that evenhand does not compute: use its "
            f"checkpoint, or {ASK_A_SERVER}."
        )
    yarn = {"original_max_position_embeddings": trained} if kind == "yarn" else {}
    return rope | {"rope_type": kind, "factor": factor} | yarn
