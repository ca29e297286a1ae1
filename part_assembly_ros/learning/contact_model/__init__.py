"""The pose denoiser that reasons about where parts touch: correspondences, contacts, and a pose graph over them."""
