"""One step of greedy decoding with a static cache."""

import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The history of the steam engine begins in the first century, when"
TOKENS = 64
CACHE_LENGTH = 128


def tokenize(name: str, text: str) -> Tensor:
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
    tokens: Tensor = tokenizer(text, return_tensors="pt").input_ids
    return tokens


def load(name: str, dtype: torch.dtype) -> tuple[Any, Tensor]:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    return model.eval(), tokenize(name, PROMPT)


class Decoder:
    """`step` is the model's forward, compiled or not. The prompt goes through the model itself."""

    def __init__(self, model: Any, prompt: Tensor, step: Callable[..., Any]) -> None:
        self.model, self.prompt, self.step = model, prompt, step
        self.cache: Any = transformers.StaticCache(config=model.config, max_cache_len=CACHE_LENGTH)
        self.tokens: list[int] = []

    @torch.no_grad()
    def __call__(self, count: int = TOKENS) -> float:
        """The seconds for each token."""
        self.cache.reset()
        logits = self.model(input_ids=self.prompt, past_key_values=self.cache).logits
        token = logits[:, -1].argmax(-1, keepdim=True)
        self.tokens = []
        start = time.perf_counter()
        for _ in range(count):
            logits = self.step(input_ids=token, past_key_values=self.cache).logits
            # NumPy's argmax takes a tenth of the time of PyTorch's, which would blur the ratios.
            self.tokens.append(int(logits.float().numpy().argmax()))
            token = torch.tensor([self.tokens[-1:]])
        return (time.perf_counter() - start) / count


def weights_read(model: Any) -> list[Tensor]:
    """What a step reads whole: all but the embeddings that the output layer does not share."""
    tables = {id(m.weight) for m in model.modules() if isinstance(m, torch.nn.Embedding)}
    tables -= {id(each) for each in model.get_output_embeddings().parameters()}
    return [each for each in (*model.parameters(), *model.buffers()) if id(each) not in tables]


def reader(model: Any) -> Callable[[], float]:
    """Times a sum over as many bytes as the weights have, in one array."""
    data = torch.ones(sum(each.nbytes for each in weights_read(model)) // 4)

    def read(count: int = 8) -> float:
        start = time.perf_counter()
        for _ in range(count):
            data.sum()
        return (time.perf_counter() - start) / count

    return read
