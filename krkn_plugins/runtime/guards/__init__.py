"""What may be done. Guards only read."""
