"""nyxus_features.py INPUT.npz: time nyxus on the 23 statistics that hgdist measures in a channel, or their nearest."""

import json
import sys
import time

import numpy as np
from nyxus import Nyxus

INTENSITY = ["MEAN", "MEDIAN", "STANDARD_DEVIATION_BIASED", "SKEWNESS", "EXCESS_KURTOSIS"]
GLCM = [f"GLCM_{name}" for name in ("ASM", "JE", "CONTRAST", "IDM", "CLUSHADE", "CLUPROM", "CORRELATION")]
GLRLM = [
    f"GLRLM_{name}" for name in ("SRE", "LRE", "GLN", "RLN", "LGLRE", "HGLRE", "SRLGLE", "SRHGLE", "LRLGLE", "LRHGLE")
]

given = np.load(sys.argv[1])
channels, labels, greys = given["channels"], given["labels"], given["greys"]
nyxus = Nyxus(INTENSITY + GLCM + GLRLM, coarse_gray_depth=32, n_feature_calc_threads=1)
stacked, times = np.stack([labels] * len(channels)), []
for _ in range(2):
    start = time.process_time()
    table = nyxus.featurize(channels, stacked)
    times.append(time.process_time() - start)
# For values, it gets grey levels ready-made, since its own binning follows each nucleus's range.
exact = (
    Nyxus([*GLCM, *GLRLM, "GLRLM_RP"], ibsi=True, n_feature_calc_threads=1)
    .featurize(greys, labels)
    .sort_values("ROI_label")
)
first = table[table["intensity_image"] == "Intensity0"].sort_values("ROI_label")
values = first[INTENSITY].to_dict("list") | exact.filter(regex="^GL").to_dict("list")
print(json.dumps({"seconds": min(times), "values": values}))
