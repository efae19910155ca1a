"""The document format: sections, slots, tools and Jinja."""
