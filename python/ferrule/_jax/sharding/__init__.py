"""Ops on several devices: batch axes stay sharded, dims are gathered, and sums are added up."""
