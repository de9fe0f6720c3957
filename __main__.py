"""`python -m antics`."""

from antics.cli.main import main  # Absolute, because Bazel runs this file as a script.

main()
