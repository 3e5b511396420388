"""Feature kernels and their catalogue. Arrays in, arrays out."""
