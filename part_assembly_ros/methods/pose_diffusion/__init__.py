"""Diffusion of part poses on SE(3), learnt from assemblies of a kind."""
