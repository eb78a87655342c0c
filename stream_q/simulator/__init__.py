"""Worlds that feed a learner through the public client."""
