"""Emulator seeds. Each run seed owns a block of them, so no two runs ever share one."""

MAX_ENVS = 1024
_BLOCK = 2 * MAX_ENVS
# A block's first half is for training, its third quarter for evaluation, and its last for audits.
_QUARTER = _BLOCK // 4
MAX_RUN_SEED = 2**31 // _BLOCK - 1


def training_seeds(run_seed: int, env: int, envs: int) -> range:
    """The seeds that one training env cycles through."""
    return range(run_seed * _BLOCK + env, run_seed * _BLOCK + MAX_ENVS, envs)


def evaluation_seeds(run_seed: int, env: int, envs: int) -> range:
    """Like `training_seeds`, from a part of the block that is never trained on."""
    first = run_seed * _BLOCK + MAX_ENVS
    return range(first + env, first + _QUARTER, envs)


def audit_seeds(run_seed: int, env: int, envs: int, audit: int) -> list[int]:
    """Each audit begins one seed further on. More envs than seeds share them, and act apart."""
    last = (run_seed + 1) * _BLOCK - 1
    seeds = range(last - env % _QUARTER, last - _QUARTER, -envs)
    first = audit % len(seeds)
    return [*seeds[first:], *seeds[:first]]
