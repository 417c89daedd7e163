"""From energy to seeds, events and counts."""
