"""Times a decoding step of whole models on a GPU, and prints a line of JSON for each.

The weights are random, since the machine may have no network, and the times do not depend on them.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers
from torch import Tensor

KEYS = ["vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers"]
KEYS += ["num_attention_heads", "num_key_value_heads"]
MODELS = {
    "SmolLM2-135M": (49152, 576, 1536, 30, 9, 3),
    "Llama-3.2-1B": (128256, 2048, 8192, 16, 32, 8),
}
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
PROMPT = 16
TOKENS = 64
CACHE_LENGTH = 1024

Step = Callable[..., Any]


class Decoder:
    def __init__(self, model: Any, step: Step, tokens: Tensor) -> None:
        self.model, self.step, self.tokens = model, step, tokens
        self.cache: Any = transformers.StaticCache(config=model.config, max_cache_len=CACHE_LENGTH)
        self.token = tokens[:, :1].clone()

    def start(self) -> None:
        self.cache.reset()
        prompt = self.model(input_ids=self.tokens[:, :PROMPT], past_key_values=self.cache)
        prompt.logits.sum().item()  # Waits for the GPU.

    def logits(self) -> Tensor:
        logits: Tensor = self.step(input_ids=self.token, past_key_values=self.cache).logits
        return logits

    def decode(self, step: Callable[[], Tensor]) -> tuple[float, Tensor]:
        """Milliseconds for each token, and the last logits. Each step waits for its token, as
        `generate` does, but goes on with a given one, so that all forms see the same text."""
        self.start()
        start = time.perf_counter()
        for position in range(PROMPT, PROMPT + TOKENS):
            self.token.copy_(self.tokens[:, position : position + 1])
            logits = step()
            logits.argmax(-1).tolist()
        return 1e3 * (time.perf_counter() - start) / TOKENS, logits.float().clone()

    def captured(self) -> Callable[[], Tensor]:
        self.start()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            logits = self.logits()

        def replay() -> Tensor:
            graph.replay()
            return logits

        return replay


def kernel_times(decoder: Decoder) -> list[tuple[str, float, float]]:
    """Each kernel's launches and microseconds in a step."""
    decoder.start()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(8):
            decoder.logits()
        torch.cuda.synchronize()
    events = [each for each in profile.key_averages() if each.device_time_total > 0]
    return [(e.key[:80], e.count / 8, round(e.device_time_total / 8, 1)) for e in events]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument(
        "forms", nargs="+", choices=("eager", "inductor", "reduce-overhead", "warpfold")
    )
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--db", default="warpfold.db")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    sizes = dict(zip(KEYS, MODELS[arguments.model], strict=True))
    config = transformers.LlamaConfig(**sizes, tie_word_embeddings=True)
    with torch.device(DEVICE):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16).eval()
        tokens = torch.randint(config.vocab_size, (arguments.batch, PROMPT + TOKENS))
    options = {"db": arguments.db, "seconds": arguments.seconds}
    makers = {
        "eager": lambda: model.forward,
        "inductor": lambda: torch.compile(model.forward),
        "reduce-overhead": lambda: torch.compile(model.forward, mode="reduce-overhead"),
        "warpfold": lambda: torch.compile(model.forward, backend="warpfold", options=options),
    }
    wanted = None
    for form in arguments.forms:
        began = time.perf_counter()
        decoder = Decoder(model, makers[form](), tokens)
        _, logits = decoder.decode(decoder.logits)
        wanted = logits if wanted is None else wanted
        row = {"model": arguments.model, "form": form, "first_s": time.perf_counter() - began}
        row["error"] = float((logits - wanted).norm() / wanted.norm())
        row["ms"] = statistics.median(decoder.decode(decoder.logits)[0] for _ in range(3))
        print(json.dumps(row), flush=True)
        if DEVICE == "cuda" and form in ("inductor", "warpfold"):
            replay = decoder.captured()
            row["graph_ms"] = statistics.median(decoder.decode(replay)[0] for _ in range(3))
            row["graph_same"] = bool(torch.equal(decoder.decode(replay)[1], logits))
            row["kernels"] = kernel_times(decoder)
            print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
