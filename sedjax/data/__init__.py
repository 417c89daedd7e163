"""From files and labels to a data set: its statistics, and its splits."""
