"""ngff-zarr from a tiled TIFF to sharded OME-Zarr 0.5, with hgdist's codec and chunks.

It copies the file's own, smaller pyramid, which is quicker than any of its ways of making one.
"""

import sys

import dask
import ngff_zarr

source, target = sys.argv[1:]
((_, levels),) = ngff_zarr.tiff_file_to_ngff_images(source, reuse_existing_pyramids=True)
for image in levels.images:
    image.data = image.data.rechunk((3, 512, 512))
with dask.config.set(scheduler="threads", num_workers=2):
    shards, zstd = {"c": 1, "y": 4, "x": 4}, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}
    ngff_zarr.to_ome_zarr(target, levels, version="0.5", chunks_per_shard=shards, compressors=[zstd])
