"""Frame scores in sed_scores_eval's format, and the table of durations that goes with them.

There is one score table for each recording. Its header is `onset`, `offset` and the classes, and
each row is a frame that starts where the one before it ends.
"""

from sedjax.io.score_tables.durations import read_durations
from sedjax.io.score_tables.reading import is_score_table, read_score_table
from sedjax.io.score_tables.writing import ScoreWriter, score_writer

__all__ = ["ScoreWriter", "is_score_table", "read_durations", "read_score_table", "score_writer"]
