"""Training the learned segmenter: `python -m hgdist.nuclei.training --help`. Needs the extra `train`."""
