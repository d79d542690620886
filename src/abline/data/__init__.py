"""Sources: tables of any origin, read as chunks of typed columns."""
