"""Prints the seconds that SmolLM2's first decoding step takes with the back end that is named."""

import sys

import decoding
import torch

if __name__ == "__main__":
    model, prompt = decoding.load(decoding.SMOLLM, torch.bfloat16)
    print(decoding.Decoder(model, prompt, torch.compile(model.forward, backend=sys.argv[1]))(1))
