#!/usr/bin/env python3
"""Records the built-in workloads llama, bert and resnet18 from the models' own code.

Needs warpfold, torch and transformers. The models are on the meta device, so nothing is downloaded
or computed. `record_workloads.py configs/workloads` writes the three files.
"""

import dataclasses
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
import warpfold.torch

# One pass of a model, and an input for each end of its ranges.
Runs = tuple[Callable[[torch.Tensor], object], list[torch.Tensor]]


# Fused attention would hide the softmax.
def build(kind: Any, family: str, attention: str = "eager", /, **sizes: Any) -> Any:
    config = transformers.AutoConfig.for_model(family, **sizes)
    return kind.from_config(config, attn_implementation=attention).eval()


def tokens(*shapes: tuple[int, int]) -> list[torch.Tensor]:
    return [torch.zeros(shape, dtype=torch.int64) for shape in shapes]


def choose(logits: torch.Tensor) -> torch.Tensor:
    return logits.float().softmax(-1).argmax(-1)


def build_llama(attention: str) -> Any:
    sizes = {"vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}
    kind = transformers.AutoModelForCausalLM
    return build(kind, "llama", attention, rms_norm_eps=1e-5, **sizes).bfloat16()


def llama_decoding() -> Runs:
    model = build_llama("sdpa")

    def read_and_step(ids: torch.Tensor) -> object:
        cache = model(ids[:, :-1], logits_to_keep=1).past_key_values
        return model(ids[:, -1:], past_key_values=cache)

    return read_and_step, tokens((1, 16), (32, 2048))


def llama() -> Runs:
    """Llama 3 8B in bf16, on up to 2048 tokens in up to 32 sequences, and its choice of a token."""
    model = build_llama("eager")
    inputs = tokens((1, 1), (1, 2048), (32, 64))
    return lambda ids: choose(model(ids, logits_to_keep=1).logits[:, -1]), inputs


def bert() -> Runs:
    """BERT base, on 1 to 64 sequences of 128 tokens."""
    return build(transformers.AutoModel, "bert"), tokens((1, 128), (64, 128))


def resnet18() -> Runs:
    """ResNet-18, on 1 to 256 images of 224x224, and its choice of a class."""
    sizes = {"depths": [2, 2, 2, 2], "hidden_sizes": [64, 128, 256, 512], "num_labels": 1000}
    kind = transformers.AutoModelForImageClassification
    model = build(kind, "resnet", layer_type="basic", **sizes)
    inputs = [torch.zeros(batch, 3, 224, 224) for batch in (1, 256)]
    return lambda images: choose(model(images).logits), inputs


def record_one_pass(prepare: Callable[[], Runs]) -> list[warpfold.Workload.Entry]:
    # On the meta device, fused attention stays whole only in inference mode.
    with torch.device("meta"), torch.inference_mode():
        run, inputs = prepare()
        with warpfold.torch.record() as recorded:
            for each in inputs:
                run(each)
    return [dataclasses.replace(e, count=e.count // len(inputs)) for e in recorded.entries]


def main(folder: Path) -> None:
    for prepare in (llama, bert, resnet18):
        one_pass = warpfold.Workload(entries=record_one_pass(prepare))
        if prepare is llama:
            decoding = record_one_pass(llama_decoding)
            one_pass.entries += [each for each in decoding if each.op == "decode_attention"]
        header = f"# {prepare.__doc__}\n# Written by examples/record_workloads.py.\nkit = false\n"
        (folder / f"{prepare.__name__}.toml").write_text(header + str(one_pass))


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "."))
