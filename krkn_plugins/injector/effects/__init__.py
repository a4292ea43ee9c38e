"""What an injector can do to its pod. Each Effect names its action; nothing else registers it."""
