"""BayesTME's spatial transcriptional programs (Zhang et al. 2023)."""
