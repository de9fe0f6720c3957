"""What a person sees of a run: the console, the log and the summaries."""
