"""Turns a pull request, an edited task or an imported task into a recorded, validated task."""
