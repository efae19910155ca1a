- id: prefixledger-lint
  name: prefixledger lint
  description: Find what breaks the prompt cache before it is committed.
  entry: prefixledger lint
  language: python
  files: ^prompts/.*\.(ya?ml|json)$
