"""What the cells of a table mean: from raw columns to records."""
