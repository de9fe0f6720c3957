"""PyBullet's walkers, stepped as one batch."""
