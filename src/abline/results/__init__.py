"""What every layer returns or raises: tables, tests, findings, documents, charts and errors."""
