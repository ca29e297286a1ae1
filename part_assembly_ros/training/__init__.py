"""The training and calibration of every model."""
