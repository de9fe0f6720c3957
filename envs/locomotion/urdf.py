"""Reads a URDF as makers publish them, into one archive that needs nothing else."""

import io
import os
import zipfile
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

from ...base.errors import ConfigError

URDF = "robot.urdf"  # Its name in the archive.
_SHIPPED = "pybullet_data/"
_MAX_URDF_BYTES = 16 << 20
_MAX_MESH_BYTES = 128 << 20  # In all.
_MESH_FORMATS = ".obj", ".stl", ".dae"


def locate(name: str) -> Path:
    """A name may also be that of a robot that comes with PyBullet."""
    if name.startswith(_SHIPPED) and not os.path.exists(name):
        import pybullet_data

        return Path(pybullet_data.getDataPath(), name.removeprefix(_SHIPPED))
    return Path(name).expanduser()


def pack(name: str) -> bytes:
    """Returns a zip of the URDF and its meshes. A visual mesh that is missing is left out."""
    path = locate(name)
    if not path.is_file():
        raise ConfigError(f"There is no URDF at {name}.")
    if path.stat().st_size > _MAX_URDF_BYTES:
        raise ConfigError(f"{name} is over {_MAX_URDF_BYTES >> 20} MiB, so it is no URDF.")
    robot, meshes, room = parse(path.read_bytes(), name), dict[Path, str](), _MAX_MESH_BYTES
    # Collision meshes come first, as they must fit.
    for kind in ("collision", "visual"):
        for link in robot.findall("link"):
            for shape in link.findall(kind):
                if (mesh := shape.find("geometry/mesh")) is None:
                    continue
                found = _find_mesh(written := mesh.get("filename", ""), path.absolute().parent)
                if found and found not in meshes and found.stat().st_size <= room:
                    room -= found.stat().st_size
                    meshes[found] = f"mesh_{len(meshes)}{found.suffix.lower()}"
                if found in meshes:
                    mesh.set("filename", meshes[found])
                elif kind == "visual":
                    link.remove(shape)
                else:
                    raise ConfigError(
                        f"The collision mesh '{written}' of link '{link.get('name')}' is missing, "
                        f"too large or none of {', '.join(_MESH_FORMATS)}. Put it beside {name}, "
                        "or give the link a box, a cylinder or a sphere."
                    )
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        members = {URDF: ElementTree.tostring(robot)} | {
            n: p.read_bytes() for p, n in meshes.items()
        }
        for member, data in members.items():  # Without dates, so that equal robots pack alike.
            archive.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def unpack(archive: bytes, folder: Path) -> Element:
    """Writes the meshes into the folder, and returns the robot."""
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        files.extractall(folder)
    return parse((folder / URDF).read_bytes(), URDF)


def parse(data: bytes, origin: str) -> Element:
    # Without namespaces, as URDFs use prefixes that they never declare.
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    try:
        parser.Parse(data.lstrip(), True)
    except expat.ExpatError as error:
        raise ConfigError(f"{origin} is no well-formed XML: {error}.") from None
    robot = builder.close()
    # What simulators' plugins are told is not read, so a macro that is left there does no harm.
    read = [
        each for tag in ("link", "joint") for part in robot.findall(tag) for each in part.iter()
    ]
    has_macros = any("${" in value for each in read for value in each.attrib.values())
    if has_macros or any(each.tag.startswith("xacro:") for each in (*robot, *read)):
        raise ConfigError(f"{origin} is xacro. Expand it first: xacro {origin} -o robot.urdf")
    if robot.tag != "robot" or robot.find("link") is None:
        raise ConfigError(f"{origin} is no URDF: it has no <robot> with a <link> in it.")
    return robot


def _find_mesh(written: str, folder: Path) -> Path | None:
    """Tries ever shorter tails of the path, in the URDF's folder and those above it."""
    path = Path(written.rpartition("://")[2].replace("\\", "/"))
    tails = [Path(*path.parts[start:]) for start in range(len(path.parts))]
    places = (above / tail for tail in tails for above in (folder, *folder.parents[:3]))
    is_readable = path.suffix.lower() in _MESH_FORMATS
    return next((each.resolve() for each in places if is_readable and each.is_file()), None)
