"""The examples in docs/your-kafka.md, so that tests run what readers copy."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "your-kafka.md"


def read_example(label):
    """The one code block whose opening fence says `label`."""
    [text] = re.findall(rf"^```{label}\n(.*?)^```", PAGE.read_text(), re.DOTALL | re.MULTILINE)
    return text
