"""The Dask graphs over slides, chunks and FOVs. What they measure comes from a study's recipe."""
