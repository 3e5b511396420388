"""ngff-zarr from a tiled TIFF to sharded OME-Zarr 0.5, with hgdist's codec and chunks.

With `means` it makes hgdist's pyramid, by its quickest method. With `copy` it takes the file's own, a fifth as large.
"""

import sys

import dask
import ngff_zarr

source, target, pyramid = sys.argv[1:]
((_, levels),) = ngff_zarr.tiff_file_to_ngff_images(source, reuse_existing_pyramids=True)
if pyramid == "means":
    factors = [2**level for level in range(1, 7)]
    options = {"method": ngff_zarr.Methods.DASK_BIN_SHRINK, "chunks": {"c": 3, "y": 512, "x": 512}, "cache": False}
    levels = ngff_zarr.to_multiscales(levels.images[0], factors, **options)
for image in levels.images:
    image.data = image.data.rechunk((3, 512, 512))
with dask.config.set(scheduler="threads", num_workers=2):
    shards, zstd = {"c": 1, "y": 4, "x": 4}, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}
    ngff_zarr.to_ome_zarr(target, levels, version="0.5", chunks_per_shard=shards, compressors=[zstd])
