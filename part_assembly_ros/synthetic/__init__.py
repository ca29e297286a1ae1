"""Generated objects and sensor views with known answers, for training, tests, benchmarks and the demo."""
