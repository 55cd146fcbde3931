"""The report's HTML page, which holds its own images, and the files beside it."""

import base64
import dataclasses
from collections.abc import Iterable
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from atari_empi.reports import latex, out_folder, plotting
from atari_empi.reports.table import Table, is_bold


class Page:
    """Blocks appear in the order in which they are added. Only `write` touches the folder."""

    def __init__(self, title: str, folder: Path, width: float) -> None:
        out_folder.refuse_to_overwrite(folder, {out_folder.PAGE: []})
        self._title, self._folder, self._width = title, folder, width
        self._blocks: list[dict[str, Any]] = []
        self._files: dict[str, bytes] = {}
        self._article: list[str] = []
        self._prefix = self._setting = ""

    def chapter(self, title: str, prefix: str = "", setting: str = "") -> None:
        """From here on, file names begin with `prefix` and captions end with `setting`."""
        self._prefix, self._setting = prefix, setting
        self.heading(2, title)

    def heading(self, level: int, text: str) -> None:
        self._blocks.append({"kind": "heading", "level": level, "text": text})

    def text(self, text: str, warning: bool = False) -> None:
        self._blocks.append({"kind": "text", "text": text, "warning": warning})

    def figure(self, stem: str, pages: Iterable[plotting.Figure], caption: str) -> list[Path]:
        """Returns the PNG of each page."""
        paths, caption = [], f"{caption} {self._setting}"
        for number, figure in enumerate(pages, 1):
            name = self._prefix + (stem if number == 1 else f"{stem}-page{number}")
            png, pdf = plotting.rendered(figure)
            self._files |= {f"figures/{name}.png": png, f"figures/{name}.pdf": pdf}
            data = base64.b64encode(png).decode()
            self._blocks.append({"kind": "figure", "name": name, "data": data, "text": caption})
            self._article.append(latex.figure_float(name, caption))
            paths.append(self._folder / f"figures/{name}.png")
        return paths

    def table(self, stem: str, table: Table) -> None:
        """A table with no rows is left out."""
        if not table.rows:
            return
        name, caption = self._prefix + stem, f"{table.caption} {self._setting}".strip()
        shown = dataclasses.replace(table, caption=caption).with_step_in_caption()
        self._add_text(f"tables/{name}.csv", table.csv())
        self._add_text(f"tables/{name}.md", shown.markdown())
        self._add_text(f"tables/{name}.tex", latex.table_floats(shown, name, self._width))
        self._blocks.append({"kind": "table", "name": name, "table": shown})
        self._article.append(rf"\input{{tables/{name}}}\clearpage")

    def write(self) -> Path:
        source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
        html = template.render(
            title=self._title, blocks=self._blocks, is_bold=is_bold, width=round(150 * self._width)
        )
        self._add_text("all-figures-and-tables.tex", latex.article(self._article, self._width))
        self._add_text(out_folder.PAGE, html)
        out_folder.replace_report(self._folder, self._files)
        return self._folder / out_folder.PAGE

    def _add_text(self, name: str, text: str) -> None:
        # A folder's name need not be UTF-8.
        self._files[name] = text.encode(errors="replace")
