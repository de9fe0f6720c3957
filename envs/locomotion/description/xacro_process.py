"""A script that expands the xacro on its input: python xacro_process.py PATH_OF_THAT_FILE

Xacro hands its expressions to Python, and its own limits on them can be got round. So each one is
checked to be a plain formula before it is compiled. Besides, once the libraries are loaded, this
process may only compute and read files.
"""

import ast
import os
import re
import sys
from pathlib import Path

_FOLDERS_ABOVE = 4
_HARMLESS_EVENTS = {
    *("exec", "builtins.id", "object.__getattr__", "object.__setattr__"),
    *("sys._getframe", "sys._getframemodulename", "os.listdir", "os.scandir", "os.walk"),
}

# Through these, an expression could reach the objects of the program that evaluates it.
_WAYS_OUT = re.compile(r"vars|format_map|(gi|ag|cr|tb)_(frame|code)")
_BEING_CHECKED = "<being checked>"


def _check_formula(source: bytes) -> None:
    for node in ast.walk(ast.parse(source.strip(), _BEING_CHECKED, "eval")):
        if isinstance(node, ast.Attribute):
            is_allowed = not node.attr.startswith("_") and not _WAYS_OUT.fullmatch(node.attr)
        else:
            is_allowed = not (isinstance(node, ast.Name) and node.id.startswith("__"))
        if not is_allowed:
            raise PermissionError(f"a macro may only compute, and one uses '{ast.unparse(node)}'")


def _refuse_side_effects(event: str, arguments: tuple) -> None:
    if event == "compile":
        source, file_name = arguments
        if file_name != _BEING_CHECKED:
            _check_formula(source)
        return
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
