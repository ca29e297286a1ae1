"""Where a known surface lies in observed points: initial poses, ICP, verification and covariance."""
