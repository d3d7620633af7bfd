"""A runner for the code blocks of a manual page."""

import re
import shlex
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs/tutorial.md"
CODE_BLOCK = re.compile(r"^```(sh|python|toml|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def normalize_lines(text):
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]


def run_page(page, cli):
    """Run the code blocks of `page` in order.

    A block that starts with a file name is saved. A `text` block must quote the output of the preceding block.
    """
    last_output = ""
    namespace = {"__name__": "__main__"}
    for language, code in CODE_BLOCK.findall(page.read_text()):
        if file_name_match := re.match(r"# (\w+\.(?:py|toml))\n", code):
            Path(file_name_match[1]).write_text(code)
        elif language == "sh":
            last_output = ""
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "tlbench"
                last_output += cli(*arguments).output
        elif language == "python":
            with redirect_stdout(StringIO()) as output:
                exec(code, namespace)
            last_output = output.getvalue()
        elif language == "text":
            missing_lines = [line for line in normalize_lines(code) if line not in normalize_lines(last_output)]
            assert not missing_lines, f"{page.name} quotes {missing_lines}, but the output is:\n{last_output}"
