"""A legged robot from a URDF, xacro or MJCF file, which learns to follow velocity commands."""
