"""itk_texture.py INPUT.npz WINDOW: ITK's sliding co-occurrence features of 8-bit channels, in 64 levels, masked."""

import json
import sys
import time

import itk
import numpy as np

INERTIA = 4


def measure(channel, mask):
    texture = itk.CoocurrenceTextureFeaturesImageFilter.New(itk.image_from_array(channel.astype(np.int16, order="C")))
    texture.SetMaskImage(itk.image_from_array(mask.astype(np.uint8)))
    texture.SetNumberOfBinsPerAxis(64)
    texture.SetHistogramMinimum(0)
    texture.SetHistogramMaximum(256)
    texture.SetNeighborhoodRadius([int(sys.argv[2]) // 2] * 2)
    texture.Update()
    return itk.array_view_from_image(texture.GetOutput())[mask]


given = np.load(sys.argv[1])
hsv, mask = given["hsv"], given["mask"]
measure(hsv[:8, :8, 0], mask[:8, :8])  # ITK imports its modules on first use
start = time.process_time()
features = [measure(hsv[..., channel], mask) for channel in range(3)]
seconds = time.process_time() - start
print(json.dumps({"seconds": seconds, "contrast": [float(np.nanmean(found[:, INERTIA])) for found in features]}))
