"""Files in and out: every format becomes chunks of columns, and those become examples."""
