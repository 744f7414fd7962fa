"""Host-side objects that work on every release: configs, launch options and descriptors."""
