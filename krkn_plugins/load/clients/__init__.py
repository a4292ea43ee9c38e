"""One file a protocol, named after the scheme of its URLs."""
