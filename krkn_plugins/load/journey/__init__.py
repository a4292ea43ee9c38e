"""A load whose operation is several HTTP requests in a row, as one user makes them."""
