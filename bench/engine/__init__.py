"""From a description of what to run to a finished `Run`.

A suite is planned as jobs (`planning`), which run inline or on Dask (`worker`) and leave their results in
the cache (`cached_results`). An audit comes with its split and its model, and skips those steps
(`auditing.driver`). Both end in `assembly`. Importing this package alone does not import torch.
"""
