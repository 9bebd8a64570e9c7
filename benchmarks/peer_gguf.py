"""Writes a Llama-architecture folder of the transformers library as a GGUF file, for llama.cpp."""

import json
from pathlib import Path
from typing import Any

import gguf
import torch
from safetensors.torch import load_file

# llama.cpp knows a pre-tokenizer only by name. The keys are the types of its steps in tokenizer.json.
PRE_TOKENIZERS = {"ByteLevel": "gpt-2", "Digits ByteLevel": "smollm"}


def add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    rope = config.get("rope_parameters") or config
    if config.get("rope_scaling") or rope.get("rope_type", "default") != "default":
        raise ValueError("the model scales its rotary embedding, which this script can't write")
    head_features = config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(head_features)
    writer.add_value_length(head_features)
    writer.add_rope_dimension_count(head_features)
    writer.add_rope_freq_base(rope["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])


def add_tokenizer(writer: gguf.GGUFWriter, tokenizer: dict[str, Any], config: dict[str, Any]) -> None:
    splitter = tokenizer["pre_tokenizer"] or {"type": "null"}
    steps = " ".join(step["type"] for step in splitter.get("pretokenizers", [splitter]))
    if steps not in PRE_TOKENIZERS:
        raise ValueError(f"the pre-tokenizer is {steps}, but this script knows {' and '.join(PRE_TOKENIZERS)}")
    spellings = {number: spelling for spelling, number in tokenizer["model"]["vocab"].items()}
    types = dict.fromkeys(spellings, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        spellings[added["id"]] = added["content"]
        types[added["id"]] = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
    numbers = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PRE_TOKENIZERS[steps])
    writer.add_token_list([spellings.get(number, f"<unused {number}>") for number in numbers])
    writer.add_token_types([types.get(number, gguf.TokenType.UNUSED) for number in numbers])
    writer.add_token_merges(
        [each if isinstance(each, str) else " ".join(each) for each in tokenizer["model"]["merges"]]
    )
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def interleaved(weight: torch.Tensor, heads: int) -> torch.Tensor:
    """transformers rotates feature i of a head with feature i + half; llama.cpp rotates 2i with 2i + 1."""
    first, second = torch.unflatten(weight, 0, (heads, -1)).chunk(2, dim=1)
    return torch.stack([first, second], dim=2).flatten(0, 2)


def add_weights(writer: gguf.GGUFWriter, weights: dict[str, torch.Tensor], config: dict[str, Any], kind: str) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    for name, weight in weights.items():
        target = names.get_name(name, try_suffixes=(".weight", ".bias"))
        if target is None:
            raise ValueError(f"llama.cpp has no name for the tensor {name}")
        if heads := rotated.get(name.split(".")[-2]):
            weight = interleaved(weight, heads)
        stored = gguf.GGMLQuantizationType[kind if weight.dim() == 2 else "F32"]
        writer.add_tensor(target, gguf.quantize(weight.float().numpy(), stored), raw_dtype=stored)


def write_gguf(folder: Path, path: Path, kind: str) -> None:
    """`kind` is the matrices' type, BF16 or F16. Vectors are in float."""
    config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") != "llama":
        raise ValueError(f"the model_type of {folder} is {config.get('model_type')}, not llama")
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{kind}"])
    add_architecture(writer, config)
    add_tokenizer(writer, json.loads((folder / "tokenizer.json").read_bytes()), config)
    add_weights(writer, load_file(folder / "model.safetensors"), config, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
