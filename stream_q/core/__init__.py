"""Transitions, labels, the table, the rule and policies. No I/O, clock or global RNG."""
