"""Winners that outlive the process: their file, and the look-up of one for a launch."""
