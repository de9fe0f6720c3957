"""Reads gin files, and puts their bindings into force."""
