"""Environments, in which the actor gives one command at a time."""
