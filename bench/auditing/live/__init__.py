"""What the kinds share whose model is a Python object that answers queries.

An attack's query goes to the subject (in `classifier` or `losses`), which hands it to its `QueryClient`. That
has the schema decode it into the form of the user's rows, and `LiveModel.outputs` calls the user's model.
"""
