"""SpatialTopic (Peng et al. 2025): recurring niches from cell types and positions."""
