"""What turns the pages of docs/ and the docstrings into a site. See `mkdocs.yml`."""
