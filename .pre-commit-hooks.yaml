- id: prefixledger-lint
  name: prefixledger lint
  description: Find what breaks the prompt cache before it is committed.
  entry: prefixledger lint
  language: python
  files: ^prompts/.*\.(ya?ml|json)$
- id: prefixledger-lint-system
  name: prefixledger lint
  description: The same, with the `prefixledger` that is already on the PATH.
  entry: prefixledger lint
  language: system
  files: ^prompts/.*\.(ya?ml|json)$
