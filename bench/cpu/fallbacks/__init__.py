"""The step `fallbacks`: every built-in, untuned, beside PyTorch."""
