"""What mixed and gls share: both fit y = Xβ + error, where the errors' covariance has unknown parameters."""
