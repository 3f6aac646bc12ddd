"""Bundles: folders of ops that were built ahead of time, and open with no compiler."""
