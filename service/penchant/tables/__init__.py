"""Users' tables: their formats, the kinds of their columns, and their labels."""
