"""A load that is the team's own command, run again and again."""
