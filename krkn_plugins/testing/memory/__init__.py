"""A cluster in memory, and a clock that tests move, for races that a real cluster shows only by luck."""
