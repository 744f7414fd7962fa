"""A folder for PYTHONPATH, through which a command reaches its program and every Python that this starts."""
