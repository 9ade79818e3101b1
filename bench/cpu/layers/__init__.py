"""The step `layers`: linear layers, quantised weights, attention, transposes and distances."""
