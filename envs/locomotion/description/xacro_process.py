"""A script that expands the xacro on its input: python xacro_process.py PATH_OF_THAT_FILE

Xacro's expressions are Python, and its own limits on them can be got round. So once the libraries
are loaded, this process may only compute and read files.
"""

import os
import re
import sys
from pathlib import Path

_FOLDERS_ABOVE = 4
_HARMLESS_EVENTS = {
    *("compile", "exec", "builtins.id", "object.__getattr__", "object.__setattr__"),
    *("sys._getframe", "sys._getframemodulename", "os.listdir", "os.scandir", "os.walk"),
}


def _refuse_side_effects(event: str, arguments: tuple) -> None:
    if event == "open":
        _, _, flags = arguments
        is_harmless = not flags & (os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC)
    else:
        is_harmless = event in _HARMLESS_EVENTS
    if not is_harmless:
        raise PermissionError(f"a macro may only compute, and one tried '{event}'")


def _packages_near(path: Path) -> dict[str, Path]:
    """Takes each folder above the file, and each beside those, for the package of its name."""
    packages: dict[str, Path] = {}
    for folder in path.parents[:_FOLDERS_ABOVE]:
        for candidate in (folder, *folder.glob("*/")):
            packages.setdefault(candidate.name, candidate)
    return packages


def main() -> None:
    import xml.dom.expatbuilder  # noqa: F401  Xacro would import these two only when it needs them.

    import xacrodoc
    import yaml  # noqa: F401

    path = Path(sys.argv[1])
    xacrodoc.packages.update_package_cache(_packages_near(path))
    xacrodoc.packages.walk_up_from(path)
    text = sys.stdin.read()
    sys.addaudithook(_refuse_side_effects)
    try:
        expanded = xacrodoc.XacroDoc.from_string(text, resolve_packages=False)
    except Exception as error:
        message = " ".join(str(error).split())
        if lost := re.search(r"Package not found: (\S+)", message):
            message = (
                f"they need the package {lost[1]}. Put it beside this one, or take out its use"
            )
        sys.exit(message)
    sys.stdout.write(expanded.dom.toxml())


if __name__ == "__main__":
    main()
