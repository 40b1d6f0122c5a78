"""BayesTME's deconvolution (Zhang et al. 2023): whole cell counts and expression profiles from spot counts."""
