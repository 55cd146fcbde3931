"""Writing a report into a folder that may also hold the user's own files."""

import hashlib
import re
from collections.abc import Mapping
from pathlib import Path

from atari_empi.errors import UserError
from atari_empi.runs import files

PAGE = "report.html"
_RECEIPT = ".atari-empi-report.json"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def receipt(folder: Path) -> dict[str, list[str]]:
    """The files that a report wrote in `folder`, each with the digests that it may have."""
    if (path := folder / _RECEIPT).is_file():
        return files.parse_object(path.read_bytes(), path)
    # Release 0.1.2 left no digests. Its page links to exactly the files that contents.txt lists.
    page, listing = folder / PAGE, folder / "contents.txt"
    if not (page.is_file() and listing.is_file()):
        return {}
    html, listed = (path.read_text("utf-8", "replace") for path in (page, listing))
    linked = re.findall(r'href="((?:figures|tables)/[\w.-]+)"', html)
    if "<title>atari-empi: " not in html or set(linked) != set(listed.split()):
        return {}
    paths = [page, listing, *(folder / name for name in linked)]
    return {str(p.relative_to(folder)): [_digest(p.read_bytes())] for p in paths if p.is_file()}


def _is_one_of(path: Path, digests: list[str]) -> bool:
    return path.is_file() and _digest(path.read_bytes()) in digests


def refuse_to_overwrite(folder: Path, digests: Mapping[str, list[str]]) -> None:
    """Raise if one of these files exists with none of its digests, nor one from the receipt."""
    earlier = receipt(folder)
    for name, new in digests.items():
        path = folder / name
        if path.exists() and not _is_one_of(path, new + earlier.get(name, [])):
            cause = "has been edited since a report wrote it" if name in earlier else "is yours"
            raise UserError(
                f"{path} {cause}, and the report would replace it; move it, or choose another --out"
            )


def replace_report(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Write `contents`, and remove the rest of the last report, lest it pass for this one's."""
    digests = {name: [_digest(data)] for name, data in contents.items()}
    refuse_to_overwrite(folder, digests)
    earlier = receipt(folder)
    for name in contents:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    # If this is killed halfway, the next report must know both generations.
    either = {name: earlier.get(name, []) + digests.get(name, []) for name in earlier | digests}
    files.write_json(folder / _RECEIPT, either)
    for name, data in contents.items():
        files.write_atomically(folder / name, data)
    for path in [*folder.glob("*"), *folder.glob("figures/*"), *folder.glob("tables/*")]:
        name = str(path.relative_to(folder))
        if name in earlier and name not in contents and _is_one_of(path, earlier[name]):
            path.unlink()
    files.write_json(folder / _RECEIPT, digests)
