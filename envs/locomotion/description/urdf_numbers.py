"""The numbers in a URDF's attributes."""

import numpy as np
from lxml.etree import _Element as Element

from ....base.errors import ConfigError


def numbers(
    element: Element | None, attribute: str, default: list[float], *, finite: bool = True
) -> np.ndarray:
    """Returns an attribute's numbers, which must be as many as `default` has."""
    if element is None or attribute not in element.attrib:
        return np.array(default, float)
    text = element.get(attribute, "")
    try:
        values = np.array(text.replace(",", " ").split(), float)
    except ValueError:
        values = np.zeros(0)
    is_usable = np.isfinite(values) if finite else ~np.isnan(values)
    if len(values) != len(default) or not is_usable.all():
        wanted = "a finite number" if len(default) == 1 else f"{len(default)} finite numbers"
        hint = " Write decimals with a point." if "," in text else ""
        raise ConfigError(
            f'Line {element.sourceline} of the URDF has <{element.tag} {attribute}="{text}">, '
            f"which must be {wanted}.{hint}"
        )
    return values


def number(element: Element | None, attribute: str) -> float:
    """Returns an attribute's one number, which may be infinite, or 0 if it is absent."""
    return float(numbers(element, attribute, default=[0], finite=False)[0])


def text_of(values: np.ndarray | float) -> str:
    """Returns numbers as an attribute's text, with all their digits."""
    return " ".join(repr(value) for value in np.ravel(values).tolist())
