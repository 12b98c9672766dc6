"""Every Python block of the README and the manual runs, and prints what its page shows.

A `text` block straight after a Python block is its output, and an image after that is its figure.
`python tests/test_docs.py` rewrites both.
"""

import contextlib
import io
import os
import re
import tempfile
import warnings
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from PIL import Image

import rhmm

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<output>.*?)^```\n)?"
    r"(?:\n!\[[^\]]*\]\((?P<image>[^)]+)\))?",
    re.MULTILINE | re.DOTALL,
)
WORD, NUMBER = r"[A-Za-z]+", r"-?\d+\.?\d*"


def run(page):
    """Run the page's blocks as one script. Yield each with its output, while its figure is open."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "manual"}
    plt.switch_backend("agg")
    for block in BLOCK.finditer(text):
        # The padding gives tracebacks the page's own line numbers.
        code = "\n" * text.count("\n", 0, block.start("code")) + block["code"]
        with contextlib.redirect_stdout(io.StringIO()) as output, warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            exec(compile(code, str(page), "exec"), namespace)
        yield block, output.getvalue()
        plt.close("all")


def assert_same_output(printed, shown):
    hint = "to refresh the page, run python tests/test_docs.py"
    assert re.findall(WORD, printed) == re.findall(WORD, shown), hint
    actual, expected = (list(map(float, re.findall(NUMBER, text))) for text in (printed, shown))
    assert actual == pytest.approx(expected, rel=1e-3, abs=0.011), hint


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block, output in run(page):
        assert bool(plt.get_fignums()) == bool(block["image"])
        if block["image"]:
            assert (page.parent / block["image"]).is_file()
        if block["output"] is not None:
            assert_same_output(output, block["output"])


def test_the_reference_lists_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    listed = re.findall(r"^::: rhmm\.(\w+)$", reference, re.MULTILINE)
    assert set(rhmm.__all__) - set(listed) == {"__version__"}
    tabled = re.findall(r"\| `(\w+)` (?=\|)", reference)
    assert set(rhmm.__all__) - set(tabled) == {"__version__"}


def refresh(page):
    text, outputs = page.read_text(encoding="utf-8"), []
    for block, output in run(page):
        if block["output"] is not None:
            outputs.append((*block.span("output"), output))
        if block["image"]:
            picture = io.BytesIO()
            plt.savefig(picture, dpi=90)
            small = Image.open(picture).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
            small.save(page.parent / block["image"], optimize=True)
    for start, end, output in reversed(outputs):
        text = text[:start] + output + text[end:]
    if outputs:
        page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for page in PAGES:
            refresh(page)
        os.chdir(ROOT)
