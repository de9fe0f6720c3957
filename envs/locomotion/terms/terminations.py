"""What ends an episode as a fall."""

from .state import Term

STOCK: dict[str, Term] = {
    "trunk_contact": lambda state: state.trunk_contact,
    "sunk": lambda state: state.height < 0.35 * state.standing_height,
    "tipped": lambda state: state.gravity[:, 2] > -0.3,  # A tilt of over 72°.
}
