"""Patching or creating any object. Both changes are data, so `recover` undoes them with no code of the kind."""
