"""One module or folder for each sort of fault, with its action, change, undo, observation and rights."""
