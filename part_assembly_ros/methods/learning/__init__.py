"""What the two learned methods share: the device, the weights file and a transformer block."""
