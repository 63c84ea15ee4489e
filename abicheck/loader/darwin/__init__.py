"""macOS: a model of dyld."""
