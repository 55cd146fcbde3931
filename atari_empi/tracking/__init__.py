"""All that touches Weights & Biases, which only mirrors the run folder."""
