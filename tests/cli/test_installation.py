import os
import shutil
import subprocess
import sys

from helpers import QUICK, REPOSITORY, bind, run


def test_the_wheel_is_whole_and_runs_beside_a_users_own_envs_and_agents(tmp_path):
    ignored = shutil.ignore_patterns(
        ".*", "__pycache__", "*.egg-info", "build", "bazel-*", "output", "tests"
    )
    source = shutil.copytree(REPOSITORY, tmp_path / "source", ignore=ignored)
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", f"--outdir={tmp_path}"]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), site := tmp_path / "site", "zip")

    def modules(folder):
        found = {
            str(path.relative_to(folder))
            for kind in ("py", "gin")
            for path in folder.rglob(f"*.{kind}")
        }
        return {name for name in found if not name.startswith(("build", "benchmarks", "examples"))}

    assert modules(site / "antics") == modules(source)

    for package in ("envs", "agents"):
        (tmp_path / package).mkdir()
        (tmp_path / package / "__init__.py").write_text(
            "import antics\nprint('Found', antics.__file__)"
        )
    mine = "--env=envs:Pendulum-v1", *bind("Machine.workers=1")
    outcome = run(
        "train",
        "--root_dir=run",
        *QUICK,
        *mine,
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
    )
    assert outcome.expect(0, f"Found {site}").json()["env_steps"] >= 1000
