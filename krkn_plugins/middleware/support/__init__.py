"""What middlewares are made with."""
