"""The hooks, and finding plugins in packages and in single files."""

from bench.registry.discovery import (
    KINDS,
    Description,
    Registry,
    kind_of,
    plugin_fields,
    suggestion,
    with_inner,
)

__all__ = ["KINDS", "Description", "Registry", "kind_of", "plugin_fields", "suggestion", "with_inner"]
