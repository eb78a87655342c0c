"""Bytes and files to validated transitions, and tables to files."""
