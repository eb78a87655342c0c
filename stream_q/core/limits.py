"""Every bound on input and on what is remembered. `docs/messages.md` lists them for users."""

MESSAGE_BYTES = 16 * 2**20
VALUES = 2**18  # in one transition, so at least as many as a small message can hold
LABEL_BYTES = 1024
LABEL_ITEMS = 64
NAME_BYTES = 128
NESTING = 8
REWARD = 1e100
ACTIONS = 65_535
BINS = 10_000
MODEL_FIELDS, MODEL_ACTIONS = 16, 32
CELLS = 100_000_000
OUTCOMES = 10_000_000  # of one plan
JSON_BYTES = 128 * 2**20  # of a file that is one object, and so is loaded whole
ARRAY_BYTES = 2 * 2**30  # of NumPy's and Excel's files, unpacked; and of a Q-table
TABLES = 100_000
DELIVERIES = 60_000  # messages that are known again if they come twice
SOURCES = 100_000
REJECTS = 10_000
REJECTS_PER_TABLE = 1_000
REJECT_BYTES = 256
