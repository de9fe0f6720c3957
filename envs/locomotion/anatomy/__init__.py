"""What follows from a robot's geometry: its legs, a pose to stand in, its gait and its mirror."""
