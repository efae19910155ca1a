# A GitHub Actions workflow for a repository that keeps its documents in prompts/.
# Copy it to .github/workflows/. The token is that of a member who is an editor of each prefix.
name: prompts
on:
  pull_request:
    paths: [prompts/**]
  push:
    branches: [main]
    paths: [prompts/**]
concurrency: prompts-${{ github.ref }}
permissions:
  contents: read
jobs:
  prompts:
    runs-on: ubuntu-latest
    env:
      PREFIXLEDGER_URL: ${{ vars.PREFIXLEDGER_URL }}
      PREFIXLEDGER_TOKEN: ${{ secrets.PREFIXLEDGER_TOKEN }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # A version's message is that of its file's last commit.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        env:
          REPOSITORY: ${{ vars.PREFIXLEDGER_REPOSITORY }} # The address of your copy of Prefixledger.
        run: pip install "git+$REPOSITORY#subdirectory=sdk"
      - name: Lint
        run: prefixledger lint prompts/*.yaml
      - name: Propose
        if: github.event_name == 'pull_request'
        env:
          REASON: ${{ github.event.pull_request.html_url }}
        run: |
          for file in prompts/*.yaml; do
            prefixledger propose "$file" --reason "$REASON"
          done
      - name: Release
        if: github.event_name == 'push'
        run: prefixledger release prompts/*.yaml
