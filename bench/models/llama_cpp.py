"""llama.cpp as a peer: a Llama's weights as a GGUF file, timed by llama-bench."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import torch
from decoding import TOKENS


def write_gguf(model: Any, format: str, path: Path) -> None:
    """Every matrix has the format, as after warpfold.torch.quantize."""
    config, kind = model.config, gguf.GGMLQuantizationType[format.upper()]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for own, parameter in model.named_parameters():
        weight, name = parameter.detach().float(), names.get_name(own, (".weight",))
        assert name is not None
        if own.endswith(("q_proj.weight", "k_proj.weight")):  # It rotates neighbours, not halves.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        if weight.dim() == 1:
            writer.add_tensor(name, weight.numpy())
        else:
            writer.add_tensor(name, gguf.quantize(weight.numpy(), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def decoder(program: Path, model: Any, format: str, folder: Path) -> Callable[[], float]:
    """Gives the seconds for each token, without loading and sampling."""
    path = folder / f"model-{format}.gguf"
    if not path.exists():
        write_gguf(model, format, path.with_suffix(".part"))
        path.with_suffix(".part").replace(path)
    flags = f"-p 0 -n {TOKENS} -r 1 -fa 1 -t {torch.get_num_threads()} -o json".split()

    def decode() -> float:
        done = subprocess.run([program, "-m", path, *flags], capture_output=True, check=True)
        return 1 / float(json.loads(done.stdout)[0]["avg_ts"])

    return decode
