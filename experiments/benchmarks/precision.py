"""The TV and KL that bf16's rounding alone would show, beside those of a real update."""

import argparse
import copy

import torch

from atari_empi import bounds
from atari_empi.networks import ActorCritic
from atari_empi.reports.table import Table
from atari_empi.runs import assembly, checkpoint
from atari_empi.runs.folder import RunFolder


def log_probs(
    network: ActorCritic,
    frames: torch.Tensor,
    dtype: torch.dtype,
    size: int = 256,
    training: bool = False,
) -> torch.Tensor:
    network.bf16 = dtype == torch.bfloat16
    with torch.enable_grad() if training else network.frozen():
        return torch.cat([network.log_probs(part).detach() for part in frames.split(size)]).double()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="A trained run; its last update is the real one.")
    run = parser.parse_args().run
    folder = RunFolder(run)
    config, state = folder.manifest().config, checkpoint.read_newest(folder).state["trainer"]
    placement = assembly.Placement(torch.device("cpu"), torch.float32, 1)
    trainer = assembly.make_trainer(config, assembly.make_envs(config), placement)
    old, new = trainer.network, copy.deepcopy(trainer.network)
    old.load_state_dict(state["previous_network"])
    new.load_state_dict(state["network"])
    frames = trainer.collector.collect().batch.observations

    exact, rounded = (log_probs(old, frames, dtype) for dtype in (torch.float32, torch.bfloat16))
    pairs = {
        "bf16, acting batch against whole batch": (
            log_probs(old, frames, torch.bfloat16, 4),
            rounded,
        ),
        "bf16, training pass against whole batch": (
            log_probs(old, frames, torch.bfloat16, training=True),
            rounded,
        ),
        "bf16 against float32": (exact, rounded),
        "A real update, in bf16": (rounded, log_probs(new, frames, torch.bfloat16)),
        "The same update, in float32": (exact, log_probs(new, frames, torch.float32)),
    }
    rows = [
        (
            name,
            bounds.total_variation(*pair).mean().item(),
            bounds.kl_divergence(*pair).mean().item(),
        )
        for name, pair in pairs.items()
    ]
    print(Table(("", "Mean TV", "Mean KL"), rows).markdown())


if __name__ == "__main__":
    main()
