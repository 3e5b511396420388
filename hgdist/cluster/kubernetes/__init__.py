"""Dask clusters and jobs on Kubernetes, through the Dask operator. Every pod imports this: keep it empty."""
