"""From a prompt file in a repository to documents, one for each revision."""
