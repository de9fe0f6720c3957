"""The vertices of a mesh, as PyBullet reads them."""

from pathlib import Path

import numpy as np

from ...base.errors import ConfigError
from ...base.startup import native_output_silenced

with native_output_silenced():
    import pybullet


def mesh_vertices(path: Path, scale: np.ndarray) -> np.ndarray:
    on = {"physicsClientId": pybullet.connect(pybullet.DIRECT)}
    try:
        with native_output_silenced():
            (holder := path.with_suffix(".urdf")).write_text(
                '<robot name="r"><link name="l"><collision><geometry>'
                f'<mesh filename="{path.name}"/></geometry></collision></link></robot>'
            )
            vertices = pybullet.getMeshData(pybullet.loadURDF(str(holder), **on), **on)[1]
    except pybullet.error:
        vertices = ()
    finally:
        pybullet.disconnect(**on)
    if not vertices:
        raise ConfigError("PyBullet cannot read the collision mesh of a foot.")
    return np.array(vertices) * scale
