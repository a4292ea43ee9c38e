"""Another package, which uses only the public API. The tests install a copy of it outside the tree."""
