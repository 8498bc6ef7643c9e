"""What the kinds share whose model is a Python object that answers queries.

An attack's query goes to the subject (in `classifier` or `losses`), which hands it to a `QueryClient`. That
has the schema decode it into the form of the user's rows, and `LiveModel.outputs` calls the user's model.
A classifier has one client for its probabilities, and a second for the labels of its own `predict`.

Here an answer is what a model gives, and a truth is a record's `y`.
"""
