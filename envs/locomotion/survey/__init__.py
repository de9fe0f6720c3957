"""What `antics robot` does: guess a robot's settings, try them, and write them down."""
