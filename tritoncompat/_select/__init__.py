"""Decide which configs of a launch are kept, dropped, or given fewer stages."""
