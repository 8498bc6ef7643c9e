"""The built-in plugins. They are ordinary entry points, and use only what an outsider can."""
