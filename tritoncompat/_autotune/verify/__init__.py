"""Catch a miscompiled winner by comparing builds that must agree."""
