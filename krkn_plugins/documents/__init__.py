"""YAML in, typed documents out."""
