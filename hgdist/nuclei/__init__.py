"""Nuclear segmenters and outlines. Arrays in, arrays out."""
