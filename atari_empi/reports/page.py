"""The report's HTML page, which holds its own images, and the files beside it."""

import base64
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from atari_empi.reports import plotting
from atari_empi.reports.table import Table, shown

_SUFFIXES = {"figure": (".png", ".pdf"), "table": (".csv", ".md", ".tex")}


class Page:
    """Blocks appear in the order in which they are added."""

    def __init__(self, title: str, folder: Path) -> None:
        self._title = title
        self._folder = folder
        self._blocks: list[dict[str, Any]] = []
        for kind in ("figures", "tables"):
            (folder / kind).mkdir(parents=True, exist_ok=True)

    def heading(self, level: int, text: str) -> None:
        self._blocks.append({"kind": "heading", "level": level, "text": text})

    def text(self, text: str, warning: bool = False) -> None:
        self._blocks.append({"kind": "text", "text": text, "warning": warning})

    def figure(self, name: str, figure: Figure, description: str) -> Path:
        png = plotting.save(figure, self._folder / "figures" / name)
        data = base64.b64encode(png.read_bytes()).decode()
        width = round(100 * figure.get_figwidth())
        self._blocks.append(
            {"kind": "figure", "name": name, "data": data, "text": description, "width": width}
        )
        return png

    def table(self, name: str, table: Table) -> None:
        table.save(self._folder / "tables" / name)
        self._blocks.append({"kind": "table", "name": name, "table": table})

    def write(self) -> Path:
        source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
        template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
        path = self._folder / "report.html"
        html = template.render(title=self._title, blocks=self._blocks, shown=shown)
        path.write_text(html, encoding="utf-8")
        self._remove_stale_files()
        return path

    def _remove_stale_files(self) -> None:
        """An earlier report's numbers must not pass for this one's. Other files are left alone."""
        listing = self._folder / "contents.txt"
        earlier = listing.read_text(encoding="utf-8").split() if listing.exists() else []
        current = [
            f"{block['kind']}s/{block['name']}{suffix}"
            for block in self._blocks
            for suffix in _SUFFIXES.get(block["kind"], ())
        ]
        for path in self._folder.glob("*/*"):
            if (name := f"{path.parent.name}/{path.name}") in earlier and name not in current:
                path.unlink()
        listing.write_text("\n".join(current) + "\n", encoding="utf-8")
