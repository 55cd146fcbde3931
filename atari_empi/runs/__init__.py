"""A run: its settings, its folder, its checkpoints and its W&B mirror."""
