import re
from pathlib import Path

import pytest

from atari_empi import RunFolder, load_results, train
from tests.helpers import COMMAND, as_toml, record_of, steps_of, tiny, wait_until
from tests.sweeps.cluster import private_cluster
from tests.sweeps.lab import ALGORITHM_AND_NETWORK, WRAPPER, checkout_in, noted

pytestmark = [pytest.mark.slurm, pytest.mark.xdist_group("slurm")]


@pytest.fixture(scope="module")
def cluster():
    with private_cluster() as running:
        yield running


class Sweep:
    def __init__(self, cluster, folder, tables, **settings):
        self.cluster, self.file = cluster, folder / "experiment.toml"
        self.out = folder / """it's a "sweep" #1 $(of) 100%j"""
        self.file.write_text(as_toml(tiny(**settings)) + tables)

    def command(self, name, *options, check=False, **variables):
        words = [*COMMAND, name, self.file, "--out", self.out, *options]
        return self.cluster.run(*words, check=check, cwd=self.file.parent, variables=variables)

    def submit(self, *options, **variables):
        said = self.command("submit", *options, check=True, **variables)
        return re.findall(r"Submitted job (\d+), with (\d+)", said)

    def status(self):
        return self.cluster.run(*COMMAND, "status", self.out)

    def run(self, seed):
        return RunFolder(self.out / f"breakout-empi-seed{seed}")


def test_one_task_of_an_array_requeues_alone_and_ends_identical(cluster, tmp_path):
    tables = '[grid]\nseed = [1, 2, 3]\n[slurm]\nruns-per-task = 2\nsetup = "echo set up"\n'
    sweep = Sweep(cluster, tmp_path, tables, steps=1280)
    ((job, tasks),) = sweep.submit("--hold", "--comment", "passed through")
    assert (tasks, cluster.field(job, "Comment")) == ("2", "passed through")
    assert "3 queued" in sweep.status()
    assert sweep.submit() == []
    cluster.run("scontrol", "release", job)

    # The last task's id is also the array's, which is where a careless requeue takes them all.
    wait_until(lambda: steps_of(sweep.run(3).path))
    cluster.run("scancel", "--batch", "--signal=USR1", f"{job}_1")
    unbroken = train(tmp_path / "unbroken", **tiny(steps=1280, seed=3))
    wait_until(cluster.is_idle)

    assert "3 finished" in sweep.status()
    assert [len(sweep.run(seed).manifest().launches) for seed in (1, 2, 3)] == [1, 1, 2]
    assert record_of(sweep.run(3).path) == record_of(unbroken.path)
    logs = [(sweep.out / "slurm" / f"{job}_{task}.out").read_text() for task in (0, 1)]
    assert [log.count("set up") for log in logs] == [1, 2]
    assert sweep.submit() == []


def test_a_preempted_job_continues_and_a_cancelled_one_stays_cancelled(cluster, tmp_path):
    sweep = Sweep(cluster, tmp_path, "", steps="1M")
    run = sweep.run(1)
    ((job, _),) = sweep.submit()
    wait_until(lambda: steps_of(run.path))
    cluster.run(
        "sbatch", "--partition=urgent", "--cpus-per-task=8", "--output=/dev/null", "--wrap=true"
    )
    wait_until(lambda: len(run.manifest().launches) == 2)
    resumed_at = run.manifest().launches[1]["steps"]
    assert resumed_at > 0

    wait_until(lambda: steps_of(run.path) > resumed_at)
    cluster.run("scancel", job)
    wait_until(cluster.is_idle)
    assert cluster.field(job, "State") == "CANCELLED"
    assert run.status() == ("stopped", steps_of(run.path), None)
    assert [row["iteration"] for row in run.metrics()] == [*range(1, steps_of(run.path) // 64 + 1)]
    ((again, _),) = sweep.submit("--hold")
    cluster.run("scancel", again)


def test_status_explains_a_job_that_died_in_its_set_up(cluster, tmp_path):
    sweep = Sweep(cluster, tmp_path, '[slurm]\nsetup = ["no-such-module load"]\n')
    sweep.submit()
    wait_until(cluster.is_idle)
    assert "no-such-module: command not found" in sweep.status()


def test_a_queued_plan_is_never_rewritten(cluster, tmp_path):
    sweep = Sweep(cluster, tmp_path, "", steps="10M")
    ((job, _),) = sweep.submit("--hold")
    (plan,) = sweep.out.glob("planned/*.toml")
    planned = plan.read_text()
    assert "steps: 10000000 -> 4000" in sweep.command("submit", "--steps=4k")
    assert "threads: 1 -> 2" in sweep.command("sweep", "--threads=2")
    assert "1 queued or running" in sweep.command("sweep")
    assert (plan.read_text(), sweep.run(1).path.exists()) == (planned, False)
    cluster.run("scancel", job)


def test_queued_jobs_train_the_code_as_it_was_until_they_are_handed_a_fix(cluster, tmp_path):
    package, path = checkout_in(tmp_path), str(tmp_path)
    (tmp_path / "noting.py").write_text(WRAPPER.format(word="as submitted"))
    (tmp_path / "mine.py").write_text(ALGORITHM_AND_NETWORK)
    plugins = {"algo": "mine:Mine", "network": "mine:pooled", "wrappers": "noting:wrap"}
    settings = {"steps": 64, "backend": "gymnasium", "mine.minibatch_size": 32, **plugins}
    sweep = Sweep(cluster, tmp_path, "[grid]\nseed = [1, 2]\n", **settings)
    ((job, _),) = sweep.submit("--hold", "--mine.weight=0.25", PYTHONPATH=path)

    (tmp_path / "noting.py").write_text(WRAPPER.format(word="fixed"))
    whole = (package / "errors.py").read_text()
    for file in (package / "errors.py", tmp_path / "mine.py"):
        file.write_text("half an edit (")
    noted(tmp_path)
    cluster.run("scontrol", "release", f"{job}_0")
    wait_until(lambda: f"{job}_0" not in cluster.run("squeue", "--array"))
    assert noted(tmp_path) == {"as submitted"}

    (package / "errors.py").write_text(whole)
    (tmp_path / "mine.py").write_text(ALGORITHM_AND_NETWORK)
    assert sweep.submit("--update-code", "--mine.weight=0.25", PYTHONPATH=path) == []
    cluster.run("scontrol", "release", f"{job}_1")
    wait_until(cluster.is_idle)
    assert noted(tmp_path) == {"fixed"}
    assert "2 finished" in sweep.status()
    runs, metrics, _, _ = load_results(sweep.out)
    assert (set(runs["agent"]), runs["code"].nunique()) == ({"MINE"}, 2)
    assert list(metrics["loss/features"]) == [0.25 * 64] * 2


def test_the_files_beat_variables_and_the_later_of_two_rivals_wins(cluster, tmp_path):
    sweep = Sweep(cluster, tmp_path, '[slurm]\ntime = "12:00:00"\nmem = "3G"\np = "ordinary"\n')
    (tmp_path / "site.toml").write_text('[slurm]\nmem-per-cpu = "500M"\n')
    ((job, _),) = sweep.submit(
        "--site=site.toml",
        "--hold",
        SBATCH_TIMELIMIT="1:00:00",
        SBATCH_PARTITION="urgent",
        SBATCH_MEM_PER_NODE="7G",
        SBATCH_NO_REQUEUE="1",
        SBATCH_ARRAY_INX="5-9",
        SBATCH_ACCOUNT="lab",
    )
    held = cluster.run("scontrol", "show", "job", job).split()
    cluster.run("scancel", job)
    wanted = "TimeLimit=12:00:00 Partition=ordinary MinMemoryCPU=500M Requeue=1 ArrayTaskId=0"
    assert {*wanted.split(), "Account=lab"} <= {*held}


def test_a_job_keeps_to_its_cpus_without_an_affinity_mask(cluster, tmp_path):
    sweep = Sweep(cluster, tmp_path, "[slurm]\ncpus-per-task = 1\n", steps=64, threads="None")
    sweep.submit(OMP_NUM_THREADS="")
    wait_until(cluster.is_idle)
    assert sweep.run(1).manifest().launches[0]["threads"] == 1


def test_a_gpu_is_never_held_for_training_on_the_cpu(cluster, tmp_path):
    cpu_only = {"PYTHONPATH": str(tmp_path)}
    (tmp_path / "sitecustomize.py").write_text(
        "import torch\ntorch.backends.cuda.is_built = lambda: False\n"
    )
    sweep = Sweep(cluster, tmp_path, '[slurm]\ngres = "gpu:1"\n', device="auto")
    assert "built without CUDA" in sweep.command("submit", **cpu_only)
    assert not sweep.out.exists()
    # After a set-up line, only the job can tell which PyTorch it has.
    sweep.file.write_text(sweep.file.read_text() + 'setup = "true"\n')
    sweep.submit(**cpu_only)
    wait_until(cluster.is_idle)
    assert re.search("failed .* this job holds a GPU, but .* without CUDA", sweep.status())
    assert not sweep.run(1).path.exists()


def test_the_script_works_by_hand(cluster, tmp_path):
    script, log = Path(__file__).parents[2] / "slurm" / "job.sh", tmp_path / "log"
    job = cluster.run(
        "sbatch", "--parsable", f"--output={log}", script, "sh", "-c", "echo a b; exit 3"
    )
    wait_until(cluster.is_idle)
    assert log.read_text() == "a b\n"
    assert cluster.field(job.strip(), "State") == "FAILED"
