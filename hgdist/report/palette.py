"""Okabe and Ito's colours, which colour-blind readers can tell apart, as red, green and blue."""

Colour = tuple[int, int, int]

ORANGE, SKY, GREEN, PINK = (230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167)
BLUE, VERMILION, BLACK = (0, 114, 178), (213, 94, 0), (0, 0, 0)
COLOURS = (ORANGE, SKY, GREEN, PINK, BLUE, VERMILION)
TYPE_COLOURS = dict(zip(("epithelial", "lymphocyte", "stromal", "other"), COLOURS, strict=False))
# For lines on white, the strongest first.
SERIES = (BLUE, VERMILION, GREEN, PINK, ORANGE, SKY)


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
