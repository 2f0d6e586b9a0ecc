"""A dataset on a web server that lists its folders as pages of links.

fsspec's own listing calls every link a file, even one that sorts the page, and misses each file
whose name starts with "http". So the pages are read here.
"""

from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from urllib.parse import unquote, urljoin, urlsplit

from codedcast.storage.stores.base import Entry, blocks_of
from codedcast.storage.stores.remote import Info, Remote


class _Links(HTMLParser):
    """Collects the targets of a page's links."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.targets: list[str] = []
        self.feed(page)
        self.close()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self.targets.append(target)


class WebFolder(Remote):
    """Its files are the links that lead to a name in the same folder of the same server."""

    def _children(self, path: str) -> Iterable[tuple[str, Info]]:
        page = urlsplit(path)
        page = page._replace(path=page.path.rstrip("/") + "/", fragment="")
        url, folder, children = page.geturl(), _decoded(page.path), {}
        for target in _Links(self.read(url).decode(errors="replace")).targets:
            link = urlsplit(urljoin(url, target))
            parent, _, name = _decoded(link.path).removesuffix("/").rpartition("/")
            same_server = link.netloc.rpartition("@")[2] == page.netloc.rpartition("@")[2]
            # A page may link to a file twice, as in `a.csv` and `a.csv?preview`.
            if same_server and f"{parent}/" == folder and not (link.query and name in children):
                # The login and a token in the query hold for all that is in the folder.
                child = page._replace(path=link.path, query=page.query or link.query)
                kind = "directory" if link.path.endswith("/") else "file"
                children[name] = {"name": child.geturl(), "type": kind}
        return [(name, info) for name, info in children.items() if name]

    def blocks(self, entry: Entry) -> Iterator[bytes]:
        # With no block size, the file comes in one response, and the server needs no ranges.
        return blocks_of(self._system().open(entry.path, "rb", block_size=0))


def _decoded(path: str) -> str:
    return unquote(path, errors="surrogateescape")
