from typing import NamedTuple


class Finding(NamedTuple):
    problem: str
    mend: str
    breaks: bool = True
    """Otherwise every client runs the image, though perhaps not as was meant."""

    def __str__(self) -> str:
        return f"{self.problem}; {self.mend}"
