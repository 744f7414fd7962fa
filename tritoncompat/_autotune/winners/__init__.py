"""Save winners, the fastest config of each key, for later processes, and look one up for a launch."""
