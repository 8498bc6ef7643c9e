"""Audits: attacks on a model that is already fitted, whose members and non-members are given.

`bench.audit` (in `from_python`) and `bench audit` each make an `AuditRequest`, and hand it to `driver`. That
asks `kinds` what the model is. The kind opens it as an `AuditedModel`, and the rest is the same for all.
`live` holds what the kinds share whose model is a Python object that answers queries.
"""
