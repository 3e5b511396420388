"""Okabe and Ito's colours, which colour-blind readers can tell apart, as red, green and blue."""

Colour = tuple[int, int, int]

ORANGE, SKY, GREEN, PINK = (230, 159, 0), (86, 180, 233), (0, 158, 115), (204, 121, 167)
BLUE, VERMILION, YELLOW = (0, 114, 178), (213, 94, 0), (240, 228, 66)
COLOURS = (ORANGE, SKY, GREEN, PINK, BLUE, VERMILION)
TYPE_COLOURS = dict(zip(("epithelial", "lymphocyte", "stromal", "other"), COLOURS, strict=False))


def css(colour: Colour) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)
