"""What follows from estimates and their covariance: tests, intervals, ANOVA, the bootstrap."""
