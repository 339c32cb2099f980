"""Telling missing clicks from shoppers who did not click. docs/missing-clicks.md has the method."""
