"""Writes the command onto a frame of a film."""

import numpy as np
from PIL import Image, ImageDraw

_RADIUS = 30  # Pixels for 1 m/s.


def with_command(picture: np.ndarray, command: np.ndarray, actual: np.ndarray) -> np.ndarray:
    """Both are a forward speed, a sideways speed and a yaw rate. The dial has forwards upwards."""
    image = Image.fromarray(picture)
    pen, (x, y) = ImageDraw.Draw(image), (_RADIUS + 8, _RADIUS + 8)
    pen.rectangle((0, 0, image.width, 2 * y), "white")
    pen.ellipse((x - _RADIUS, y - _RADIUS, x + _RADIUS, y + _RADIUS), outline="gray")
    rows = ("command", command, "firebrick"), ("robot", actual, "navy")
    for row, (name, (ahead, left, turn), colour) in enumerate(rows):
        pen.line((x, y, x - _RADIUS * left, y - _RADIUS * ahead), colour, 3 - row)
        words = f"forwards {ahead:+.2f} m/s   left {left:+.2f} m/s   turn {turn:+.2f} rad/s"
        for column, text in ((2 * x + 4, name), (2 * x + 76, words)):
            pen.text((column, 18 + 24 * row), text, colour, font_size=13)
    return np.asarray(image)
