"""Tells when two names that differ were probably meant to be one."""

import functools
import re
import unicodedata


@functools.lru_cache(maxsize=65536)
def skeleton(name: str) -> tuple[str, ...]:
    """A name without its letter case, accents, punctuation and leading zeros."""
    plain = re.sub(r"^(\d+)\.0$", r"\1", name)  # pandas, in a column with empty cells
    plain = unicodedata.normalize("NFKD", plain.casefold())
    letters = "".join(char for char in plain if not unicodedata.combining(char))
    words = re.sub(r"(?<!\d)[\W_]+|[\W_]+(?!\d)", "", letters)
    return tuple(part.lstrip("0") for part in re.findall(r"\d+|[^\W\d_]+", words)) or (name,)
