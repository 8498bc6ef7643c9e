"""The job graph, its cache, and running it inline or on Dask."""
