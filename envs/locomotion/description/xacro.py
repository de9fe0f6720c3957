"""Expands xacro's macros, in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path

from lxml import etree

from ....base.errors import ConfigError

_SCRIPT = Path(__file__).with_name("xacro_process.py")
_SECONDS = 60
# A macro can copy any variable into the robot, which a run then stores. So it sees only these.
_VISIBLE_VARIABLES = ("ROS_PACKAGE_PATH", "AMENT_PREFIX_PATH", "LD_LIBRARY_PATH", "HOME")


def has_macros(root: etree._Element) -> bool:
    """Whether macros are left at the top level, in a link or in a joint.

    Other parts, such as the settings of a simulator's plugins, are never read and may keep theirs.
    """
    if any(map(_is_macro, root)):
        return True
    for part in root.findall("link") + root.findall("joint"):
        for element in part.iter(etree.Element):
            values = " ".join(map(str, element.attrib.values()))
            if _is_macro(element) or "${" in values or "$(" in values:
                return True
    return False


def _is_macro(element: etree._Element) -> bool:
    return element.prefix == "xacro" or str(element.tag).startswith("xacro:")


def expand(root: etree._Element, path: Path, name: str) -> bytes:
    """Returns the XML that the file at `path` stands for, with the defaults of its arguments."""
    environment = {key: os.environ[key] for key in _VISIBLE_VARIABLES if key in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(os.path.abspath(each) for each in sys.path if each)
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-B", "-X", "utf8", _SCRIPT, path],
            input=etree.tostring(root),
            capture_output=True,
            cwd=path.parent,
            env=environment,
            timeout=_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ConfigError(f"The macros of {name} did not end within {_SECONDS} s.") from None
    if done.returncode != 0:
        lines = done.stderr.decode(errors="replace").splitlines() or ["xacro has crashed"]
        raise ConfigError(
            f"The macros of {name} cannot be expanded: {lines[-1].rstrip('.')}. You can also "
            "expand them with ROS's xacro, and give its output."
        )
    return done.stdout
