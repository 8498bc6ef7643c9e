"""Keys, the codec and the cache, for the engine and for saved defenses."""
