"""From a model that leaks to one that passes.

`candidates` lists what could be tried, with the help of `ladders`. `screening` measures each on a small
panel, and `search` gives the best a whole audit.
"""
