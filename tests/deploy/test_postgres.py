"""Workers share a search through a real PostgreSQL server, on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import optuna
import pytest
from fake_child import WITH_FAKE_CHILDREN
from helpers import Process, wait_until

pytestmark = pytest.mark.deploy
PASSWORD = "open-sesame"


@pytest.fixture
def url():
    assert shutil.which("initdb"), "Run .ci/install-deploy-tools."
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    # The server refuses to run as root, so there it gets a user namespace in which it is not.
    unprivileged = ["unshare", "--map-user=1"] if os.getuid() == 0 else []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(PASSWORD)
        data, quiet = f"--pgdata={folder}/data", {"check": True, "stdout": subprocess.DEVNULL}
        account = "--username=me", f"--pwfile={folder}/password", "--auth=scram-sha-256"
        subprocess.run([*unprivileged, "initdb", data, "--no-sync", *account], **quiet)
        options = f"--options=-p {port} -c listen_addresses=127.0.0.1 -k {folder}"
        subprocess.run([*unprivileged, "pg_ctl", "start", data, options], **quiet)
        yield f"postgresql://me:{PASSWORD}@127.0.0.1:{port}/postgres"
        subprocess.run([*unprivileged, "pg_ctl", "stop", data, "--mode=immediate"], **quiet)


def test_two_workers_share_a_study_and_one_takes_over_from_a_third_that_dies(url, tmp_path):
    def worker(storage=url):
        flags = "--search=PPO.discount=uniform(0, 1)", "--trials=24", "--parallel=1"
        command = [sys.executable, "-c", WITH_FAKE_CHILDREN]
        return Process(
            "tune", f"--root_dir={tmp_path}", f"--storage={storage}", *flags, command=command
        )

    with worker() as doomed:
        wait_until(lambda: (tmp_path / "trial_2/starts").exists() or doomed.popen.poll())
    with worker() as first, worker() as second:
        outcomes = [first.finish(), second.finish()]
    assert outcomes[0].json() == outcomes[1].json()
    storage = url.replace("postgresql", "postgresql+psycopg")
    trials = optuna.load_study(study_name=str(tmp_path), storage=storage).trials
    assert len(trials) == 24
    assert {each.state.name for each in trials} == {"COMPLETE", "PRUNED"}
    starts = [
        line for file in tmp_path.glob("trial_*/starts") for line in file.read_text().splitlines()
    ]
    assert len(starts) <= 25
    assert {int(line.split()[0]) for line in starts} == {doomed.pid, first.pid, second.pid}

    refused = worker(url.replace(PASSWORD, f"not-{PASSWORD}")).finish().expect(1, "authentication")
    written = "".join(file.read_text() for file in tmp_path.rglob("*") if file.is_file())
    assert PASSWORD not in written + "".join(each.out + each.err for each in (*outcomes, refused))
