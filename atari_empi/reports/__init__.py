"""From run folders to results. Everything here reads files, never W&B."""
