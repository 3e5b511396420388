"""From sRGB bytes to CIE luminance."""

import numpy as np

_SHARES = np.arange(256) / 255
# The linear light of each byte (IEC 61966-2-1).
LINEAR = np.where(_SHARES > 0.04045, ((_SHARES + 0.055) / 1.055) ** 2.4, _SHARES / 12.92)
# What linear red, green and blue each add to luminance under D65.
LUMINANCE = (0.212671, 0.715160, 0.072169)
