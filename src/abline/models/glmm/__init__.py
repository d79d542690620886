"""Generalised linear mixed models, which `mixed` fits when it is given a family."""
