"""From a maker's file, or from a run's archive, to `RobotFiles`."""

from lxml import etree

from ....base.errors import ConfigError
from . import archive, mjcf, old_archives, source, urdf, xacro
from .archive import RobotFiles

# Makers' files have these faults, and the readers of ROS and MuJoCo accept them.
_HARMLESS_FAULTS = {
    etree.ErrorTypes.NS_ERR_UNDEFINED_NAMESPACE,
    etree.ErrorTypes.ERR_HYPHEN_IN_COMMENT,
    etree.ErrorTypes.WAR_NS_URI,
    etree.ErrorTypes.ERR_UNKNOWN_VERSION,
    etree.ErrorTypes.ERR_DOCUMENT_END,
    etree.ErrorTypes.ERR_RESERVED_XML_NAME,
}

archive.keep_mujoco_quiet()


def read_file(name: str) -> RobotFiles:
    """Reads a URDF, xacro or MJCF file. Its content tells which it is."""
    data = source.read(name)
    path = source.locate(name)
    root = parse_xml(data, name)
    is_xacro = xacro.has_macros(root)
    if is_xacro:
        root = parse_xml(xacro.expand(root, path, name), name)
    if root.tag == "mujoco":
        files = mjcf.read(root, path, name)
    elif root.tag == "robot" and root.find("link") is not None:
        files = urdf.read(root, path.parent, name)
    elif is_xacro:
        raise ConfigError(f"{name} only defines macros. Give the xacro file that uses them.")
    else:
        raise ConfigError(f"{name} is no robot's file: it has no <robot> with links, or <mujoco>.")
    files.facts.source_digest = source.digest(data)
    return files


def read_archive(stored: bytes) -> RobotFiles:
    members = archive.members_of(stored)
    if old_archives.URDF in members:
        robot = parse_xml(members[old_archives.URDF], old_archives.NAME)
        return old_archives.read(robot, members)
    return RobotFiles.from_members(members)


def is_from_pybullet(stored: bytes) -> bool:
    """Whether a release that simulated robots in PyBullet wrote this archive."""
    return old_archives.URDF in archive.members_of(stored)


def parse_xml(data: bytes, name: str) -> etree._Element:
    """Returns the root element. `name` is what errors call the file."""
    parser = etree.XMLParser(
        recover=True, resolve_entities=False, remove_comments=True, remove_pis=True
    )
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError:
        root = None
    faults = parser.error_log.filter_from_errors()
    reasons = [
        f"{fault.message.strip()}, in line {fault.line}"
        for fault in faults
        if fault.type not in _HARMLESS_FAULTS
    ]
    if reasons or root is None:
        raise ConfigError(f"{name} is no well-formed XML: {(reasons or ['it is empty'])[0]}.")
    return root
