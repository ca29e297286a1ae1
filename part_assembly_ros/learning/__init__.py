"""What the learned methods share: the device, the weights file, layers and the pose model."""
