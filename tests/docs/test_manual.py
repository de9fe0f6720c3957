"""What the manual tells a reader to type works, with small budgets, and so do its links."""

import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
import pybullet_data
import pytest
from helpers import REPOSITORY, bind, call

from antics.config import gin_files

PAGES = [REPOSITORY / "README.md", *sorted((REPOSITORY / "docs").rglob("*.md"))]
AGENTS = [
    f"docs/algorithms/{name}.md"
    for name in ["ppo", "bc", "a2c", "trpo", "dqn", "ddpg", "td3", "sac", "tqc"]
]
SMALL = bind("Machine.workers=0", "Env.count=2", "Evaluation.episodes=1")


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)


def one_run(sweep):
    return sweep.replace("[0.5, 0.95]", "[0.5]")


def shrunk(arguments):
    """Later flags win."""
    if arguments[0] in ("eval", "record"):
        return [*arguments, "--episodes=1", *SMALL[:1], *bind("Env.max_episode_steps=3")]
    if arguments[0] != "train":
        return arguments
    is_offline = {"--gin_file=bc", "--gin_file=td3_bc"} & {*arguments}
    small = bind("Offline.steps=2" if is_offline else "Rollouts.horizon=2")
    small += ["--seeds=0"] if any(each.startswith("--seeds") for each in arguments) else []
    return [*arguments, "--steps=1", *SMALL, *small, *bind("Env.max_episode_steps=5")]


@pytest.mark.parametrize(
    "pages",
    [
        ["README.md"],
        ["docs/tutorial.md"],
        AGENTS,
        ["docs/guides/datasets.md"],
        ["docs/guides/extending.md"],
        pytest.param(["docs/guides/games.md"], marks=pytest.mark.compiled),
    ],
    ids=["readme", "tutorial", "agents", "datasets", "extending", "games"],
)
def test_the_commands_and_snippets_run(pages, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(pybullet_data.getDataPath(), "a1/a1.urdf"), "my_dog.urdf")
    shutil.copy(REPOSITORY / "examples/corridor.py", "corridor.py")
    commands, last_training = 0, []
    for language, text in (block for page in pages for block in blocks(page)):
        if named := re.match(r"# (\w+\.\w+)\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(text, {})
        elif language == "gin":
            call(*last_training, "--root_dir=changed", *bind(text)).expect(0)
        for line in text.replace("\\\n", "").splitlines() if language == "sh" else ():
            line = re.sub("^make train", "antics train --root_dir=output/ant", one_run(line))
            if (words := shlex.split(line, comments=True))[:1] == ["antics"]:
                call(*(arguments := shrunk(words[1:]))).expect(0)
                last_training = arguments if words[1] == "train" else last_training
                commands += 1
    assert commands >= len(pages)


def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    notebook = nbformat.read(REPOSITORY / "examples/tutorial.ipynb", 4)
    for cell in notebook.cells:
        cell.source = one_run(cell.source).replace("100_000", "1").replace("[0, 1]", "[0]")
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    assert re.fullmatch(r"From -0.83\nto .*\n", "".join(o.text for o in notebook.cells[-1].outputs))
    tutorial = [text.removeprefix("# puck.py\n") for _, text in blocks("docs/tutorial.md")]
    assert (tmp_path / "puck.py").read_text() in tutorial


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"`+[^`]*`+", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_reference_of_settings_is_that_of_the_code():
    printed = call("settings", "--markdown").expect(0).out
    assert printed == (REPOSITORY / "docs/settings.md").read_text()


def test_the_tables_of_scores_are_those_of_the_data():
    tables = runpy.run_path(REPOSITORY / "benchmarks/score_tables.py")
    page = tables["PAGE"].read_text()
    assert tables["with_tables"](page, tables["read"]()) == page


def test_every_experiment_has_a_result():
    results = (REPOSITORY / "docs/results.md").read_text()
    assert [name for name in gin_files.shipped_experiments() if f"`{name}`" not in results] == []
