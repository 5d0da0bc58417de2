"""The manual's pages, and the code that they describe."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SOURCE = "".join(file.read_text(encoding="utf-8") for file in ROOT.glob("proxy/tokenweir/**/*.py"))


def text_of(page):
    return (ROOT / "docs" / page).read_text(encoding="utf-8")
