"""Pixels: resampling, colour and the slide profile. Arrays in, arrays out."""
