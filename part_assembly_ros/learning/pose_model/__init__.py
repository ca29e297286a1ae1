"""The network that moves noisy poses towards an assembly, and its sampler. Both learned methods use it."""
