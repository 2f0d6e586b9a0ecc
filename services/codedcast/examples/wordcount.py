"""Count the words in a folder of text: `python -m codedcast.examples.wordcount FOLDER`."""

import re
import sys
from collections import Counter

import codedcast


@codedcast.subfunction
def words(file: bytes) -> Counter[str]:
    return Counter(re.findall(r"\w+", file.decode(errors="replace").lower()))


@codedcast.subfunction(reducer=True)
def total(word: str, counts: list[int]) -> int:
    return sum(counts)


if __name__ == "__main__":
    result = codedcast.mapreduce(sys.argv[1], words, total, by_key=True)
    print(*Counter(dict(result)).most_common(10), result.report, sep="\n")
