"""BayesTME's anisotropic bleed correction (Zhang et al. 2023)."""
