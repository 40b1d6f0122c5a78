"""The only code that knows AnnData slots and SpatialData."""
