"""Whether the writes that were acknowledged are still there after a fault, each exactly once."""
