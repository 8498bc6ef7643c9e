"""Records: the rows of a run or an audit, with their true answers and all that is known of them.

`records` has the type itself. The other modules are the schemas of a user's own rows, which turn those into
what attacks take, and attacks' queries back into the user's form. `forms` chooses among them.
"""

from bench.records.records import Names, Records, fingerprints_of

__all__ = ["Names", "Records", "fingerprints_of"]
