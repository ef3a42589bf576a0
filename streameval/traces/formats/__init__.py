"""Each file format as tables of raw cells. What the cells mean is decided elsewhere."""
