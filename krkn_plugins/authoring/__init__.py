"""What kinds and middlewares are written with."""
