"""The commands. No other part of the package imports them."""
