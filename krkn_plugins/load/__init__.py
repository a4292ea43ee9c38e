"""Sends operations at a fixed rate, records how they ended, and judges that history."""
