"""Replays of real traffic: what a change will cost, the gate's checks, and advice."""
