"""From a command line to checked settings, and from settings to components."""
