"""The catalogue: one module for each polyfill. A module whose name starts with an underscore is a helper."""
