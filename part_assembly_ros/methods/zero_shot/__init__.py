"""Assembly from a diffusion prior of whole shapes, which has never seen a part."""
