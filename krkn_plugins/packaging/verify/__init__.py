"""Checks anyone's image against what krknctl, the Krkn operator and its console expect."""
