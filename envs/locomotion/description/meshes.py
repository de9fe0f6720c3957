"""Finds a robot's meshes, and keeps their geometry in a form that MuJoCo reads."""

import io
import logging
from pathlib import Path

import numpy as np

_FORMATS = (".obj", ".stl", ".dae", ".ply", ".glb")
_MAX_TOTAL_MIB = 128
_MAX_FACES_IN_STL = 200_000  # MuJoCo reads no larger one.
_LFS_POINTER = b"version https://git-lfs"
_FOLDERS_ABOVE = 4

logging.getLogger("trimesh").setLevel(logging.CRITICAL)  # It logs what it then raises.


class UnusableMesh(Exception):
    """The message is the cause, to follow the mesh's name."""


class MeshStore:
    """The meshes of one robot. Only their triangles are kept, and none of their files' bytes.

    Attributes:
        files: What MuJoCo is to load, by name.
    """

    def __init__(self) -> None:
        self.files: dict[str, bytes] = {}
        self._names: dict[Path, str] = {}
        self._bytes_left = _MAX_TOTAL_MIB * 2**20

    def add(self, filename: str, folder: Path) -> str:
        """Loads a mesh that a file in `folder` names, and returns its name in `files`."""
        path = _find(filename, folder)
        if path not in self._names:
            if path.stat().st_size > self._bytes_left:
                raise UnusableMesh(f"is past the limit of {_MAX_TOTAL_MIB} MiB for all meshes")
            suffix, data = _converted(path)
            self._bytes_left -= path.stat().st_size
            self._names[path] = f"mesh_{len(self._names)}{suffix}"
            self.files[self._names[path]] = data
        return self._names[path]


def _find(filename: str, folder: Path) -> Path:
    """Looks in the folder and in those above it.

    A path such as package://dog/meshes/toe.obj starts at a folder that only ROS knows. So this
    tries dog/meshes/toe.obj, then meshes/toe.obj, then toe.obj.
    """
    without_scheme = filename.split("://")[-1]
    path = Path(without_scheme.replace("\\", "/"))
    if path.suffix.lower() not in _FORMATS:
        raise UnusableMesh(f"is none of {', '.join(_FORMATS)}")
    # Files from Windows often differ from their names in the case of the suffix.
    spellings = dict.fromkeys([path.suffix, path.suffix.lower(), path.suffix.upper()])
    for start in range(len(path.parts)):
        for base in (folder, *folder.parents[:_FOLDERS_ABOVE]):
            for suffix in spellings:
                candidate = base.joinpath(*path.parts[start:]).with_suffix(suffix)
                if candidate.is_file():
                    return candidate
    raise UnusableMesh("is missing")


def _converted(path: Path) -> tuple[str, bytes]:
    """Returns the suffix and the content of a file with the same triangles, in metres."""
    import trimesh  # Slow to import, and a run that resumes does not need it.

    try:
        data = path.read_bytes()
    except OSError as error:
        raise UnusableMesh(f"cannot be read ({error.strerror})") from None
    if data.startswith(_LFS_POINTER):
        raise UnusableMesh("is only a Git LFS pointer (run `git lfs pull`)")
    kind = path.suffix.lower().lstrip(".")
    try:
        # From bytes, so that it opens no other file that the mesh names.
        scene = trimesh.load_scene(io.BytesIO(data), kind, skip_materials=True, process=False)
        mesh = scene.to_mesh()
        if kind == "dae" and scene.units:
            mesh.apply_scale(trimesh.units.unit_conversion(scene.units, "meters"))
    except Exception:  # Each format's parser has errors of its own.
        raise UnusableMesh(f"is no readable {kind.upper()} file") from None
    if len(mesh.faces) < 2 or not np.isfinite(mesh.vertices).all():
        raise UnusableMesh(f"is no readable {kind.upper()} file with a surface in it")
    if len(mesh.faces) <= _MAX_FACES_IN_STL:
        return ".stl", trimesh.exchange.stl.export_stl(mesh)
    plain = trimesh.Trimesh(mesh.vertices, mesh.faces)
    return ".obj", trimesh.exchange.obj.export_obj(plain, header=None).encode()
