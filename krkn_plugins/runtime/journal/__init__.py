"""Undo records: stored before a change, and carried out by its run or by whoever finds it dead."""
