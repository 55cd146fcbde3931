"""A private one-node SLURM cluster.

Its daemons and every command sent to it run in a network namespace that has only loopback, with
their own configuration and key, so nothing here can reach a real cluster.
"""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.helpers import wait_until

CONFIGURATION = """
ClusterName=private
SlurmctldHost=localhost(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={home}/munge.socket,cred_expire=5
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait=30
ReturnToService=2
MailProg=/bin/true
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000 Gres=gpu:1
PartitionName=ordinary Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2 PreemptMode=OFF
"""


class Cluster:
    def __init__(self, home):
        self.namespace = home.name
        self.environment = os.environ | {"SLURM_CONF": str(home / "slurm.conf")}

    def inside(self, *command):
        return ["ip", "netns", "exec", self.namespace, *map(str, command)]

    def run(self, *command, check=True, cwd=None, variables=None):
        done = subprocess.run(
            self.inside(*command),
            env=self.environment | (variables or {}),
            capture_output=True,
            text=True,
            cwd=cwd or tempfile.gettempdir(),
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout + done.stderr

    def field(self, job, name):
        return self.run("squeue", "-h", "-t", "all", "-j", job, "-O", name).strip()

    def is_idle(self):
        return not self.run("squeue", "-h").strip()


@contextlib.contextmanager
def private_cluster():
    if missing := [
        p for p in ("slurmctld", "slurmd", "sbatch", "munged", "ip") if not shutil.which(p)
    ]:
        pytest.skip(f"a private SLURM cluster needs {', '.join(missing)}")
    with contextlib.ExitStack() as cleanup:
        home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        cluster = Cluster(home)
        made = subprocess.run(
            ["ip", "netns", "add", cluster.namespace], capture_output=True, text=True
        )
        if made.returncode:
            pytest.skip(f"a private SLURM cluster needs a network namespace: {made.stderr.strip()}")
        cleanup.callback(subprocess.run, ["ip", "netns", "delete", cluster.namespace])
        cluster.run("ip", "link", "set", "lo", "up")
        # SLURM resolves no address on a host whose only one is 127.0.0.1.
        cluster.run("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        for folder in ("state", "spool"):
            (home / folder).mkdir()
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
        (home / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        # SLURM hands this out like any GPU.
        (home / "gpu0").touch()
        (home / "gres.conf").write_text(f"Name=gpu File={home}/gpu0\n")
        cluster.run("mungekey", "--create", "--keyfile", home / "munge.key")

        def start(*command):
            daemon = subprocess.Popen(cluster.inside(*command), env=cluster.environment)
            cleanup.callback(daemon.wait)
            cleanup.callback(daemon.terminate)

        files = [f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed", "log")]
        start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        wait_until((home / "munge.socket").exists)
        start("slurmctld", "-D", "-c")
        start("slurmd", "-D", "-N", "localhost")
        wait_until(lambda: "idle" in cluster.run("sinfo", "-h", "-o", "%t", check=False), 60)
        cleanup.callback(wait_until, cluster.is_idle)
        cleanup.callback(cluster.run, "scancel", "--user=root")
        yield cluster
