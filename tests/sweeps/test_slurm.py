import re
from pathlib import Path

import pytest

from atari_empi import RunFolder, train
from tests.helpers import COMMAND, as_toml, record_of, steps_of, tiny, wait_until
from tests.sweeps.cluster import private_cluster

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

    def submit(self, *options):
        said = self.cluster.run(*COMMAND, "submit", self.file, "--out", self.out, *options)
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


def test_the_script_works_by_hand(cluster, tmp_path):
    script, log = Path(__file__).parents[2] / "slurm" / "job.sh", tmp_path / "log"
    job = cluster.run(
        "sbatch", "--parsable", f"--output={log}", script, "sh", "-c", "echo a b; exit 3"
    )
    wait_until(cluster.is_idle)
    assert log.read_text() == "a b\n"
    assert cluster.field(job.strip(), "State") == "FAILED"
