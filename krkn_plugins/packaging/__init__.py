"""Derives inputs, labels and schemas from the kinds, and builds the images."""
