"""A module for each family whose checks differ from the usual ones, named as in the registry."""
