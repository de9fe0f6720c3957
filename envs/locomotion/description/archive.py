"""A robot as Antics keeps it: one MJCF file, its meshes, and the facts that MJCF has no place for.

A run stores this as a zip. So it keeps the robot that it began with, whatever later releases make
of the maker's file.
"""

import contextlib
import dataclasses
import io
import warnings
import zipfile
from collections.abc import Iterator

import mujoco
import pydantic
from lxml import etree

from ....base.errors import ConfigError

TRUNK = "antics/trunk"  # The body that Antics puts around the file's root.
_MODEL = "robot.xml"
_FACTS = "facts.json"
_MAX_UNPACKED_BYTES = 2**29


class Facts(pydantic.BaseModel):
    """What a robot's file says beside its bodies and joints. The dicts are by joint.

    Attributes:
        motors: The joints that a motor drives, in their usual order.
        efforts: The most torque, where the file states it.
        speeds: The most speed, likewise.
        locked: The angle of each joint that cannot move.
        pose: The maker's own standing pose, if there is one.
        notes: A sentence for each thing that was mended or left out.
        source_digest: Of the file that the user named.
    """

    motors: list[str] = []
    efforts: dict[str, float] = {}
    speeds: dict[str, float] = {}
    locked: dict[str, float] = {}
    pose: dict[str, float] = {}
    notes: list[str] = []
    source_digest: str = ""


@dataclasses.dataclass(frozen=True)
class RobotFiles:
    """A robot without a floor, motors or sensors. Its root body has no joint.

    Every body has an explicit inertia, and a shape collides if its `contype` is not 0.
    """

    mjcf: str
    meshes: dict[str, bytes]
    facts: Facts

    def spec(self, *, with_visuals: bool) -> mujoco.MjSpec:
        """Returns a new spec to edit, whose one top body is `TRUNK`.

        Without the shapes that are only drawn, it compiles fast.
        """
        with refusing_errors("The stored robot"):
            spec = mujoco.MjSpec.from_string(_inside_trunk(self.mjcf), assets=dict(self.meshes))
        if not with_visuals:
            wrapped_by_tendons = bool(spec.tendons)
            for geom in spec.geoms:
                if not geom.contype and (geom.meshname or not wrapped_by_tendons):
                    spec.delete(geom)
            delete_unused_meshes(spec)
        return spec

    def to_zip(self) -> bytes:
        members = {_MODEL: self.mjcf.encode(), _FACTS: self.facts.model_dump_json().encode()}
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, data in (members | self.meshes).items():
                # A bare ZipInfo has a fixed date, so that equal robots give equal archives.
                archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=1)
        return buffer.getvalue()

    @classmethod
    def from_members(cls, members: dict[str, bytes]) -> "RobotFiles":
        meshes = dict(members)
        try:
            mjcf = meshes.pop(_MODEL).decode()
            facts = Facts.model_validate_json(meshes.pop(_FACTS))
        except (KeyError, ValueError):
            raise _damaged() from None
        return cls(mjcf, meshes, facts)


def _inside_trunk(mjcf: str) -> str:
    """Also drops the maker's settings of the solver, and of which bodies may touch."""
    try:
        model = etree.fromstring(mjcf, etree.XMLParser(resolve_entities=False))
        (world,) = model.findall("worldbody")
    except (etree.XMLSyntaxError, ValueError):
        raise _damaged() from None
    etree.strip_elements(model, "option", "size", "visual", "statistic", "contact")
    trunk = etree.Element("body", name=TRUNK)
    trunk.extend(world.xpath("body | frame"))
    world.append(trunk)
    return etree.tostring(model, encoding="unicode")


def members_of(archive: bytes) -> dict[str, bytes]:
    """Returns the files in a zip, by name."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as files:
            if sum(each.file_size for each in files.infolist()) > _MAX_UNPACKED_BYTES:
                raise _damaged()
            return {name: files.read(name) for name in files.namelist()}
    except zipfile.BadZipFile:
        raise _damaged() from None


def _damaged() -> ConfigError:
    return ConfigError("The run's copy of its robot, in the folder robots/, is damaged.")


def delete_unused_meshes(spec: mujoco.MjSpec) -> None:
    used = {geom.meshname for geom in spec.geoms}
    for mesh in spec.meshes:
        if mesh.name not in used:
            spec.delete(mesh)


@contextlib.contextmanager
def refusing_errors(name: str) -> Iterator[None]:
    """Turns what MuJoCo raises about a model into one line, which blames `name`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ValueError, mujoco.FatalError) as error:
        reason = " ".join(str(error).replace("Error: ", "").split()).rstrip(".")
        raise ConfigError(f"{name} does not load in MuJoCo: {reason}.") from None


def keep_mujoco_quiet() -> None:
    """It would print its warnings, and write them to a file in the current folder."""
    config = mujoco.MjLogConfig.get()
    config.logto_console = False
    config.logto_file = False
    config.set()
