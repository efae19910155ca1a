"""Calls a model through LangChain with the manual's recipe, and prints its counts."""

import json
import os
import re
from pathlib import Path

from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI

page = (Path(__file__).parents[2] / "docs/guides/usage.md").read_text()
recipe = {}
exec(re.search(r"```python tested-by=tests/integrations/.*?\n(.*?)```", page, re.DOTALL)[1], recipe)

for model in (ChatOpenAI(model="tiny", max_tokens=4), ChatAnthropic(model="tiny", max_tokens=4)):
    for _ in range(2):
        callbacks = [recipe["ReportUsage"](version=os.environ["VERSION"])]
        message = model.invoke(os.environ["PROMPT"], config={"callbacks": callbacks})
        print(json.dumps(message.response_metadata))
