"""Reads a robot's files, as its maker ships them, into one archive that needs nothing else."""
