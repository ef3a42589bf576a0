"""The state folder: the journal, checkpoints, and the way back from them to an engine."""
