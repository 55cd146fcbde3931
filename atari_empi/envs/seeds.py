"""Emulator seeds. Each run seed owns a block of them, so no two runs ever share one."""

MAX_ENVS = 1024
_BLOCK = 2 * MAX_ENVS
MAX_RUN_SEED = 2**31 // _BLOCK - 1


def training_seeds(run_seed: int, env: int, envs: int) -> range:
    """The seeds that one training env cycles through."""
    return range(run_seed * _BLOCK + env, run_seed * _BLOCK + MAX_ENVS, envs)


def evaluation_seeds(run_seed: int, env: int, envs: int) -> range:
    """Like `training_seeds`, from the half of the block that is never trained on."""
    return range(run_seed * _BLOCK + MAX_ENVS + env, (run_seed + 1) * _BLOCK, envs)


def audit_seeds(run_seed: int, env: int, envs: int, audit: int) -> list[int]:
    """The untrained half again, from its other end. Each audit begins one seed further on."""
    seeds = range((run_seed + 1) * _BLOCK - 1 - env, run_seed * _BLOCK + MAX_ENVS - 1, -envs)
    first = audit % len(seeds)
    return [*seeds[first:], *seeds[:first]]
