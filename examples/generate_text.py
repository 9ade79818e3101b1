"""Makes a Hugging Face model generate text faster. It needs PyTorch and Transformers.

python examples/generate_text.py [MODEL]
"""

import sys
import time
from typing import Any

import torch
import transformers

name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
prompt = tokenizer("The history of the steam engine begins", return_tensors="pt")
TOKENS = 64


def generate(label: str) -> None:
    settings = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "do_sample": False}
    # On a GPU, Transformers would otherwise compile the model again, with Inductor.
    settings["disable_compile"] = True
    for _ in range(2):  # The first call of a compiled model compiles it.
        start = time.perf_counter()
        tokens = model.generate(**prompt, **settings, cache_implementation="static")
        seconds = time.perf_counter() - start
    print(f"{label}: {TOKENS / seconds:.0f} tokens a second\n{tokenizer.decode(tokens[0])}\n")


generate("PyTorch")
model.forward = torch.compile(model.forward, backend="warpfold")
generate("warpfold")
