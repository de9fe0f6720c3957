import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY

pytestmark = pytest.mark.deploy


def test_the_binary_and_a_test_target_run(tmp_path):
    bazel = shutil.which("bazel")
    assert bazel, "Bazel is missing: run .ci/install-deploy-tools."
    prefix = Path(bazel).parents[1]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    if (prefix / "lib/jvm").exists():  # As conda-forge installs it.
        environment |= {"JAVA_HOME": f"{prefix}/lib/jvm", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    offline = [
        f"--override_repository=rules_{path.name}={path}"
        for path in Path("/usr/share/bazel/rules").glob("*")
    ]

    def run(verb, *arguments):
        command = [bazel, "--batch", f"--output_user_root={tmp_path}/bazel", verb, *offline]
        command += ["--symlink_prefix=/", *arguments]
        done = subprocess.run(
            command, cwd=REPOSITORY, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    training = "train", "--gin_file=ppo_cartpole", "--steps=1", f"--root_dir={tmp_path}/run"
    assert '"env_steps"' in run("run", "//:antics", "--", *training)
    quick = "--test_arg=-k", "--test_arg=test_returns", "--test_output=all", "--test_env=PATH"
    assert " passed" in run("test", "//:agents_test", *quick)
