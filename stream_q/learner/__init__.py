"""The consumer, and all else that writes to a table."""
