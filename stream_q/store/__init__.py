"""The data folder: journal, snapshots, rejects and recovery, in one SQLite database."""
