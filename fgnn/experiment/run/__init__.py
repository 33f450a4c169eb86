"""One run: its preparation, its record on disk and in W&B, and its saved model and graph."""
