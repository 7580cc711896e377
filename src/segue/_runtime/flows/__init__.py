"""Stepping a flow's coroutine."""
