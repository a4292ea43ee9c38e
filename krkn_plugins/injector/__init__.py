"""What runs inside a target pod. It uses the standard library alone, to start fast and stay small."""
