"""Files as people save them: finding the table, and reading its cells as what they are."""
