"""Limits on what a file may ask for, and the refusal of files that cannot be read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unbend.errors import UnbendError

MAX_SAMPLES = 2**28  # Of one signal in memory at once. Streaming has no such limit.
MAX_TEXT_BYTES = 2**31
MAX_LINE = 2**25
MAX_UNPACKED = 2**31  # Bytes of a compressed file's content, which is held in memory.
MAX_HEADER_BYTES = 2**24
MAX_ENTRIES = 10_000  # Variables, archive members, tags, channels or segments in one file.
MAX_DEPTH = 32
MAX_COLUMNS = 64  # A wider table or matrix is taken for something other than signals.
MAX_MEMBERS = 256  # So is a longer cell or struct array.


def require_at_most(amount: int, limit: int, what: str) -> None:
    """Refuse an `amount` of `what` above `limit`."""
    if amount > limit:
        excess = f"{amount:,} {what}, past the limit of {limit:,}"
        raise UnbendError(f"it holds {excess}. Save the part that you need in a file of its own.")


def truncated(promised: int, found: int, unit: str = "bytes") -> UnbendError:
    """The refusal of a file that is shorter than its header says."""
    sizes = f"its header promises {promised:,} {unit} and {max(found, 0):,} are there"
    return UnbendError(f"the file is truncated: {sizes}. Copy or save it again.")


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Refuse the file if a library's parser fails on it. They raise exceptions of any class."""
    try:
        yield
    except (UnbendError, MemoryError):
        raise
    except Exception as error:
        found = f"{kind} ({str(error)[:200] or type(error).__name__})"
        raise UnbendError(f"it is truncated, damaged or no {found}. Save it again.") from error


@contextmanager
def naming(path: Path | str) -> Iterator[None]:
    """Put the file's name before any refusal, and turn the system's errors into refusals."""
    try:
        yield
    except UnbendError as error:
        raise UnbendError(f"{path}: {error}") from error
    except OSError as error:
        raise UnbendError(f"Cannot read {path}: {error.strerror or error}.") from error
    except MemoryError as error:
        raise UnbendError(f"{path} does not fit in memory. Use a shorter stretch.") from error
