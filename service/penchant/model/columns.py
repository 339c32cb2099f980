"""The columns of the feature table. Its row 0, with key 0, stands for the intercept."""

# How a feature becomes terms. Format 1 stored only these.
KIND, RAW, CLIP, BINS, FIRST_EDGE, LAST_EDGE, COUNT, CENTRE, SCALE = range(9)
FORMAT_1_COLUMNS = 9
ORIGIN = 9
# What the learner keeps on a feature that was not declared: see `inference` and `admission`.
RECENT_TEXT, VOTES, NUMBER_SHARE, CREDIT = range(10, 14)
# What it keeps on a number's quantiles: see `scaling`. A STRIDE of 0 fixes centre and scale.
STRIDE, OFF_SINCE, SAMPLED, LATEST = range(14, 18)
TAIL = 4
LOWEST, HIGHEST = 18, 18 + TAIL  # The first of TAIL columns each.
FEATURE_COLUMNS = 18 + 2 * TAIL

UNSEEN, NUMBER, TOKEN, IGNORED, CROSS = range(5)  # In KIND. Leaves count as a cross.
NO_BINS, HALF_OCTAVES, EDGES = range(3)  # In BINS.

# In ORIGIN.
DECLARED = 0  # Or trained, or imported. Only such a number refuses text.
LENIENT = 1  # The kind is fixed, but a number takes other values as tokens.
INFERRED = 2  # As lenient. Besides, its integers get tokens, and its kind follows the traffic.
