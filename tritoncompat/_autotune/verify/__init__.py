"""Catch a miscompiled winner by comparing builds that must agree, and remember configs that fault the GPU."""
