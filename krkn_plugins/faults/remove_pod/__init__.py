"""Evicting or deleting a pod, and seeing it replaced."""
