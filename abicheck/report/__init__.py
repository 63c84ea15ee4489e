"""A file per format. Each has `render(report) -> str`."""

FORMATS = ("text", "json", "sarif", "github", "markdown")
