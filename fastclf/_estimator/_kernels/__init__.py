"""Compiled passes over features and labels."""
