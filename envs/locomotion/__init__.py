"""A legged robot from a URDF, which learns to follow velocity commands."""
