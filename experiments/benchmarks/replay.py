"""What being able to resume exactly costs, as shares of the time to train."""

import tempfile
import time
import timeit

from atari_empi.envs.atari import STEPS_BETWEEN_SEEDS
from atari_empi.envs.replay import save_envs
from atari_empi.fast.process import torch_threads
from atari_empi.runs import assembly, checkpoint
from atari_empi.runs.folder import RunFolder
from atari_empi.runs.parsing import make_config


def main() -> None:
    config = make_config({})
    placement, envs = assembly.place(config), assembly.make_envs(config)
    trainer = assembly.make_trainer(config, envs, placement)
    with torch_threads(placement.threads):
        records = list(trainer.run(4 * config.batch_size))
    step_seconds = 1 / max(record.metrics["time/steps_per_second"] for record in records)

    log = bytearray()
    appending = timeit.timeit(lambda: log.append(1), number=10**5) / 10**5
    reseeding = timeit.timeit(lambda: envs[0].restart(0), number=5) / 5 / STEPS_BETWEEN_SEEDS
    print(f"Logging actions and reseeding: {(appending + reseeding) / step_seconds:.2%}")

    for env in envs:
        env.actions = bytearray(STEPS_BETWEEN_SEEDS)
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        checkpoint.save(RunFolder(folder), trainer.state_dict(), save_envs(envs))
        print(f"Checkpoints: {(time.perf_counter() - started) / config.checkpoint_every:.2%}")


if __name__ == "__main__":
    main()
