"""Every fixed limit on input. docs/limits.md gives the reasons."""

HEADER_BYTES = 64 * 2**10
BODY_BYTES = 8 * 2**20
CONNECTION_SECONDS = 60
ARRAY_ITEMS = 10_000
ID_LENGTH = 256
NAME_BYTES = 256
TOKEN_BYTES = 4096
TERMS_PER_ROW = 20_000
TEXT_BYTES_PER_ROW = 2**20
FEATURES_PER_MODEL = 100_000
CATEGORIES = 1000
LARGEST_NUMBER = 1e100  # Squares and products with weights stay far from overflow.
