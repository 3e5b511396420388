"""ngff-zarr from a tiled TIFF to sharded OME-Zarr 0.5, with hgdist's codec, chunks and 2×2 means."""

import json
import sys
import time

import dask
import dask.array as da
import ngff_zarr
import tifffile
import zarr

source, target = sys.argv[1:]
start = time.process_time()
pixels = da.from_zarr(tifffile.imread(source, aszarr=True, level=0), chunks=(2048, 2048, 3)).transpose(2, 0, 1)
image = ngff_zarr.to_ngff_image(pixels, dims=("c", "y", "x"), scale={"y": 0.5, "x": 0.5})
ngff_zarr.config.memory_target = 2**40  # so that it does not stage levels on disk
levels = ngff_zarr.to_multiscales(
    image,
    scale_factors=256,
    method=ngff_zarr.Methods.ITKWASM_BIN_SHRINK,
    chunks={"c": 3, "y": 512, "x": 512},
    cache=False,
)
with dask.config.set(scheduler="threads", num_workers=2):
    ngff_zarr.to_ngff_zarr(
        target,
        levels,
        version="0.5",
        chunks_per_shard={"c": 1, "y": 4, "x": 4},
        compressors=[zarr.codecs.ZstdCodec(level=1)],
    )
print(json.dumps({"seconds": time.process_time() - start, "level0": levels.metadata.datasets[0].path}))
