"""The desk in each runtime.

A set-up takes a `Play`, and yields a function that sends a message and gives its answer.
"""
