"""Atari agents trained with Easy Monotonic Policy Iteration, beside TRPO and PPO."""
