"""The plain sentences with which the HTML and the Markdown report open."""
