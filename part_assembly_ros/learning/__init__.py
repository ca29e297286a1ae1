"""What the learned methods share: the device, the weights file, the calibrator, layers and the pose model."""
