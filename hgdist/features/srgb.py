"""From sRGB bytes to CIE's Y and Z."""

import numpy as np

_SHARES = np.arange(256) / 255
# The linear light of each byte (IEC 61966-2-1).
LINEAR = np.where(_SHARES > 0.04045, ((_SHARES + 0.055) / 1.055) ** 2.4, _SHARES / 12.92)
# What linear red, green and blue each add to luminance under D65.
LUMINANCE = (0.212671, 0.715160, 0.072169)
# The same for Z, as a share of white's.
BLUENESS = (0.019334 / 1.08883, 0.119193 / 1.08883, 0.950227 / 1.08883)
