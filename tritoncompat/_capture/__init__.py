"""Turn a launch into data: a `LaunchSpec` in this process, and an entry of a launch list for later ones."""
