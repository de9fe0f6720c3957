"""Runs PettingZoo envs, with a row for each game. `envs.games` deals out their seats."""
