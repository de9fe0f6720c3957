import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY

pytestmark = pytest.mark.deploy


DEBIAN = {"platforms": "/usr/share/bazel/tools/platforms", "rules_cc": "/usr/share/bazel/rules/cc"}
UNUSED = "apple_support buildozer protobuf rules_java rules_license rules_proto rules_python zlib"


def without_a_registry(folder):
    """Returns flags that stand in for the modules that Bazel itself would download."""
    flags = [
        f"--registry=file://{folder}/none",
        "--lockfile_mode=off",
        "--repository_disable_download",
    ]
    for name in (*DEBIAN, *UNUSED.split()):
        module = folder / "modules" / name
        shutil.copytree(DEBIAN[name], module) if name in DEBIAN else module.mkdir(parents=True)
        (module / "MODULE.bazel").write_text(f'module(name = "{name}")')
        flags.append(f"--override_module={name}={module}")
    # Debian's platforms are older than these two.
    with open(folder / "modules/platforms/os/BUILD", "a") as systems:
        systems.write('\nconstraint_value(name = "visionos", constraint_setting = ":os")\n')
    (host := folder / "modules/platforms/host").mkdir()
    (host / "constraints.bzl").write_text('HOST_CONSTRAINTS = ["@platforms//os:linux"]')
    (host / "BUILD").write_text(
        'platform(name = "host", constraint_values = ["//os:linux"], '
        'visibility = ["//visibility:public"])'
    )
    return flags


def test_the_binary_and_a_test_target_run(tmp_path):
    bazel = shutil.which("bazel")
    assert bazel, "Bazel is missing: run .ci/install-deploy-tools."
    prefix = Path(bazel).parents[1]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    if (prefix / "lib/jvm").exists():  # As conda-forge installs it.
        environment |= {"JAVA_HOME": f"{prefix}/lib/jvm", "LD_LIBRARY_PATH": f"{prefix}/lib"}
    offline = without_a_registry(tmp_path)

    def run(verb, *arguments):
        command = [bazel, "--batch", f"--output_user_root={tmp_path}/bazel", verb, *offline]
        command += ["--symlink_prefix=/", *arguments]
        done = subprocess.run(
            command, cwd=REPOSITORY, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "ppo_kl_ant" in run("run", "//:antics", "--", "list")
    training = "train", "--gin_file=ppo_cartpole", "--steps=1", f"--root_dir={tmp_path}/run"
    assert '"env_steps"' in run("run", "//:antics", "--", *training)
    quick = "--test_arg=-k", "--test_arg=test_returns", "--test_output=all", "--test_env=PATH"
    assert " passed" in run("test", "//:agents_test", *quick)
