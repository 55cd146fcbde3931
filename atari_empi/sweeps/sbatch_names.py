"""What sbatch's manual says of its options: their short forms, variables and rivals."""

_SHORT = """A account, a array, b begin, D chdir, M clusters, C constraint, S core-spec,
c cpus-per-task, d dependency, m distribution, e error, x exclude, B extra-node-info, G gpus,
H hold, i input, J job-name, L licenses, k no-kill, F nodefile, w nodelist, N nodes, n ntasks,
o output, O overcommit, s oversubscribe, p partition, q qos, t time, W wait, cluster clusters"""
_LONG_NAMES = dict(map(str.split, _SHORT.split(",")))

# The others are the option's name in capitals.
_ODD_VARIABLES = {
    "array": "ARRAY_INX",
    "bb": "BURST_BUFFER",
    "cpu-freq": "CPU_FREQ_REQ",
    "mem": "MEM_PER_NODE",
    "switches": "REQ_SWITCH",
    "time": "TIMELIMIT",
}

_EXCLUSIVE = (
    {"mem", "mem-per-cpu", "mem-per-gpu"},
    {"cpus-per-task", "cpus-per-gpu"},
    {"core-spec", "thread-spec"},
    {"exclusive", "oversubscribe"},
    {"requeue", "no-requeue"},
    *({"hint", name} for name in ("ntasks-per-core", "threads-per-core", "extra-node-info")),
    *({"ntasks-per-gpu", name} for name in ("gpus-per-task", "gpus-per-socket", "ntasks-per-node")),
)

GPU_COUNTS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")


def long_name(name: str) -> str:
    return _LONG_NAMES.get(name, name)


def variables(option: str) -> list[str]:
    """Those that set `option`, and that sbatch prefers to a script's own line."""
    ending = _ODD_VARIABLES.get(option) or option.replace("-", "_").upper()
    return [f"SBATCH_{ending}", *([f"SLURM_{ending}"] if option in ("clusters", "hint") else [])]


def rivals(option: str) -> set[str]:
    """The options that may not be given together with `option`."""
    return {name for group in _EXCLUSIVE if option in group for name in group} - {option}
