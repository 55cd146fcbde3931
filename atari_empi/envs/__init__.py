"""Atari games as a learner sees them."""
