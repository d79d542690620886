"""Likelihoods in which normal random effects are integrated out."""
