"""The stated limits. Input past one of them is refused before memory is spent on it."""

MAX_ROWS = 2**31 - 1
MAX_COLUMNS = 10_000_000
MAX_CLASSES = 10_000
MAX_LEVELS = 10_000_000
MAX_CELL_LENGTH = 1_000_000  # characters
MAX_TREES = 1_000_000
MAX_FILE_COLUMNS = 100_000
MAX_ROW_BYTES = 32 << 20  # One row of a text file.
