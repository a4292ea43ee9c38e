"""One file a kind. The file of `GorillaKill` is `gorilla_kill.py`; nothing else registers it."""
