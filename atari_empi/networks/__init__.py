"""Actor-critics: a trunk that turns observations into features, and two linear heads."""
