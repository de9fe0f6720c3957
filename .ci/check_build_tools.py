"""Before anything is installed, says what this Python lacks, and whether pybullet must compile."""

import importlib.util
import os
import platform
import shutil
import sys
import sysconfig

version = "{}.{}".format(*sys.version_info)
has_wheel = (version, platform.system(), platform.machine()) == ("3.11", "Linux", "x86_64")
lacking = {}  # Debian's package, by what is missing.
if not importlib.util.find_spec("ensurepip"):
    lacking["Python's venv module"] = f"python{version}-venv"
if not has_wheel:
    print(
        f"pybullet has no wheel for Python {version} on this machine, so it is compiled, once. "
        "That takes 5 to 10 minutes on two cores.",
        file=sys.stderr,
    )
    if not shutil.which((os.environ.get("CXX") or sysconfig.get_config_var("CXX")).split()[0]):
        lacking["a C++ compiler"] = "build-essential"
    if not os.path.exists(os.path.join(sysconfig.get_path("include"), "Python.h")):
        lacking["Python's headers"] = f"python{version}-dev"
if lacking:
    sys.exit(
        f"This machine lacks {' and '.join(lacking)}. On Debian or Ubuntu, run "
        f"`sudo apt install {' '.join(lacking.values())}`. On macOS, run `xcode-select --install`."
    )
