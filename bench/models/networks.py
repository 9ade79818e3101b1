"""The workloads other than decoding. Each gives a model, and how to run it once."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from decoding import SMOLLM
from torch import Tensor, nn

Network = tuple[Callable[..., Any], Callable[[Callable[..., Any]], Tensor]]


def encoder(batch: int, length: int) -> Network:
    model: Any = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    tokens = torch.randint(1000, 20000, (batch, length))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    return model.eval(), torch.no_grad()(lambda forward: forward(**inputs).last_hidden_state)


def prefill() -> Network:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM, dtype=torch.float32)
    inputs = {"input_ids": torch.randint(20000, (1, 128)), "logits_to_keep": 1}
    return model.eval(), torch.no_grad()(lambda forward: forward(**inputs).logits)


def resnet() -> Network:
    model: Any = transformers.AutoModelForImageClassification.from_pretrained(
        "timm/resnet18.a1_in1k"
    )
    image = torch.randn(1, 3, 224, 224)
    return model.eval().timm_model, torch.no_grad()(lambda forward: forward(image))


def training() -> Network:
    """Forward and backward. The optimizer's step would be the same for every peer."""
    layers = [
        nn.TransformerEncoderLayer(256, 4, 1024, dropout=0, activation="gelu", batch_first=True)
        for _ in range(2)
    ]
    model = nn.Sequential(nn.Embedding(1000, 256), *layers, nn.Linear(256, 1000))
    tokens = torch.randint(1000, (8, 64))

    def loss(tokens: Tensor) -> Tensor:
        return F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())

    def step(forward: Callable[..., Any]) -> Tensor:
        return torch.autograd.grad(forward(tokens), list(model.parameters()))[0]

    return loss, step


NETWORKS: dict[str, Callable[[], Network]] = {
    "MiniLM 1x16": lambda: encoder(1, 16),
    "MiniLM 8x128": lambda: encoder(8, 128),
    "SmolLM2 prefill 128": prefill,
    "ResNet-18 1x224x224": resnet,
    "transformer training 8x64": training,
}
