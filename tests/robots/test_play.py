import io
import re
import shutil
import urllib.error
import urllib.request

import numpy as np
import pytest
from helpers import Process, bind, call, wait_until
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from toy_robots import dog

from antics.envs import Commands
from antics.training.playing.remote import Remote

SMALL = bind("Env.count=2", "Env.max_episode_steps=3", "Evaluation.episodes=1", "Machine.workers=0")
# An untrained policy, or soft joints, would tip the robot over. Now only its gait can move it.
STEADY = bind("Locomotion.action_scale=1e-6", "Locomotion.stiffness=60", "Locomotion.damping=1.5")
CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE = [
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_a_key_in_the_browser_changes_the_command_and_the_robot_moves(tmp_path):
    (tmp_path / "dog.urdf").write_text(dog())
    call("robot", tmp_path / "dog.urdf", f"--output={tmp_path}/dog.gin").expect(0)
    root = f"--root_dir={tmp_path}/run"
    experiment = f"--gin_file={tmp_path}/dog.gin"
    call("train", root, experiment, "--steps=10", "--seed=0", *SMALL, *STEADY).expect(0)
    with Process("play", root) as play, sync_playwright() as tool:
        play.wait_for_log("to drive the robot")
        url = re.search(r"http://127\.0\.0\.1:\S+", play.err)[0]
        page = tool.chromium.launch(executable_path=CHROMIUM, args=OFFLINE).new_page()
        page.goto(url)
        expect(page.locator("#command")).to_contain_text("Forwards +0.00")

        def scene():
            picture = Image.open(io.BytesIO(page.locator("#robot").screenshot()))
            return np.asarray(picture, float)[picture.height // 4 :]  # Below the banner.

        def motion():
            before = scene()
            page.wait_for_timeout(500)
            return (np.abs(scene() - before) > 40).mean()

        page.wait_for_function("document.getElementById('robot').naturalWidth > 0")
        wait_until(lambda: max(motion() for _ in range(4)) < 0.001, seconds=60)
        page.keyboard.press("w")
        page.keyboard.press("ArrowUp")
        expect(page.locator("#command")).to_contain_text("Forwards +0.50")
        wait_until(lambda: motion() > 0.01, seconds=60)
        play.popen.terminate()
        assert play.popen.wait(30) == 0


def test_only_the_printed_address_is_served_and_commands_stay_in_their_ranges():
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with Remote(Commands(forwards=(-0.2, 2)), port=0) as remote:
        with pytest.raises(urllib.error.HTTPError, match="404"):
            direct.open(remote.url.rsplit("/", 2)[0] + "/key/w", b"")
        for key in "wwwwwwdp":
            direct.open(f"{remote.url}key/{key}", b"").close()
        assert remote.command == [2, 0, -0.25]
        assert np.hypot(*remote.take_pushes()[0]) == pytest.approx(0.6)
        for key in "xs":
            direct.open(f"{remote.url}key/{key}", b"").close()
        assert remote.command == [-0.05, 0, 0]


def test_another_env_plays_in_its_own_window(tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    root = f"--root_dir={tmp_path}"
    call("train", root, "--gin_file=ppo_kl_pendulum", "--steps=1", *SMALL).expect(0)
    assert call("play", root, "--episodes=2").expect(0).err.count("in 3 steps") == 2
