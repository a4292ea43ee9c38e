"""Undo records as the cluster keeps them, and their undo by their own run or by whoever finds it dead."""
