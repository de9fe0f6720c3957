"""One short file for each algorithm, over the two updates that they share."""
