"""Dask clusters: on this machine, someone else's, or on Kubernetes."""
