"""Compiled passes over stored trees."""
