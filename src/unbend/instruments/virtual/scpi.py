"""The instrument's side of SCPI: headers, parameters, blocks and the error queue."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from io import BufferedIOBase
from typing import Any, ClassVar, TypeVar

Method = TypeVar("Method", bound=Callable[..., Any])


class Rejected(Exception):
    """An entry for the error queue: the standard's code, and its text."""


def number(low: float, high: float, unit: str = "") -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            value = float(text.lower().removesuffix(unit))
        except ValueError:
            raise Rejected(-104, "Data type error") from None
        if not low <= value <= high:
            raise Rejected(-222, "Data out of range")
        return value

    return parse


def choice(*words: str) -> Callable[[str], str]:
    """One of `words`, in its long or short form. The short one is stored."""

    def parse(text: str) -> str:
        for word in words:
            if text.upper().replace(" ", "") in (word.upper(), _short(word)):
                return _short(word)
        raise Rejected(-224, "Illegal parameter value")

    return parse


def switch(text: str) -> int:
    return int(choice("0", "1", "OFF", "ON")(text) in ("1", "ON"))


def quoted(text: str) -> str:
    if not re.fullmatch(r"'[^']*'|\"[^\"]*\"", text := text.strip()):
        raise Rejected(-151, "Invalid string data")
    return text[1:-1]


def block(content: bytes) -> bytes:
    return b"#%d%d%b" % (len(str(len(content))), len(content), content)


@dataclass(frozen=True)
class Setting:
    """A class attribute that `header` sets and queries. It starts at `default`."""

    header: str
    parse: Callable[[str], Any]
    default: Any


def setting(header: str, parse: Callable[[str], Any], default: Any) -> Any:
    return Setting(header, parse, default)


def command(header: str) -> Callable[[Method], Method]:
    """Have a method answer `header`. It gets the parameters' text, and a block if there is one."""

    def mark(method: Method) -> Method:
        method.header = header  # type: ignore[attr-defined]
        return method

    return mark


def _short(word: str) -> str:
    return "".join(letter for letter in word if not letter.islower())


@cache
def _pattern(header: str) -> re.Pattern[str]:
    """From a manual's notation, in which [nodes] are optional and <n> is a suffix of 1 or none."""
    nodes = []
    for optional, word, suffix in re.findall(r"(\[?):?([*\w]+)(<\w+>)?\]?", header):
        node = f":({re.escape(word)}|{re.escape(_short(word))}){'1?' * bool(suffix)}"
        nodes.append(f"({node})?" if optional else node)
    return re.compile("".join(nodes) + r"\?" * header.endswith("?"), re.I)


class Device:
    """Rejects every header that it does not know, and answers no query that it rejects."""

    identity: ClassVar[str]
    no_error: ClassVar[str] = '0,"No error"'
    event_mask = setting("*ESE", number(0, 255), 0)
    request_mask = setting("*SRE", number(0, 255), 0)
    _events = 0

    def __init__(self) -> None:
        self.errors: list[str] = []
        self.handlers: dict[str, Callable[..., Any]] = {}
        for name in dir(type(self)):
            member = getattr(type(self), name)
            if isinstance(member, Setting):
                self._adopt(name, member)
            elif hasattr(member, "header"):
                self.handlers[member.header] = getattr(self, name)

    def _adopt(self, name: str, one: Setting) -> None:
        setattr(self, name, one.default)
        self.handlers[one.header] = lambda text: setattr(self, name, one.parse(text))
        self.handlers[f"{one.header}?"] = lambda text: getattr(self, name)

    def execute(self, header: str, text: str, content: bytes | None) -> bytes | None:
        try:
            known = (h for h in self.handlers if _pattern(h).fullmatch(f":{header.lstrip(':')}"))
            if (found := next(known, None)) is None:
                raise Rejected(-113, "Undefined header")
            answer = self.handlers[found](text, *([] if content is None else [content]))
        except Rejected as error:
            self.errors.append('{},"{};{}"'.format(*error.args, header))
        except (TypeError, ValueError):
            self.errors.append(f'-220,"Parameter error;{header}"')
        else:
            if answer is not None:
                return answer if isinstance(answer, bytes) else str(answer).encode()
        return None

    @command("*IDN?")
    def _identify(self, text: str) -> str:
        return self.identity

    @command("*CLS")
    def _clear(self, text: str) -> None:
        self.errors.clear()

    @command("*OPC?")
    def complete(self, text: str) -> int:
        return 1

    @command("*WAI")
    def _wait(self, text: str) -> None:
        self.complete(text)

    @command("*OPC")
    def _flag(self, text: str) -> None:
        self._events = self.complete(text)

    @command("*ESR?")
    def _read_events(self, text: str) -> int:
        events, self._events = self._events, 0
        return events

    @command("*STB?")
    def _status(self, text: str) -> int:
        return 4 * bool(self.errors) + 32 * bool(self._events & int(self.event_mask))

    @command("SYSTem:ERRor:[NEXT]?")
    def _next_error(self, text: str) -> str:
        return self.errors.pop(0) if self.errors else self.no_error


def commands(stream: BufferedIOBase) -> Iterator[list[tuple[str, str, bytes | None]]]:
    """The header, parameters and block of each command, for one line after another."""
    while (line := stream.readline()).endswith(b"\n"):
        content = None
        if mark := re.match(rb"([^#]*,\s*)#([1-9])", line):
            start = mark.end() + int(mark[2])
            size = int(line[mark.end() : start])
            rest = line[start:] + stream.read(max(size + 1 - len(line[start:]), 0))
            if len(rest) <= size:
                return
            line, content = mark[1].rstrip(b", "), rest[:size]
        parts = [part.strip().partition(" ") for part in line.decode("latin-1").split(";")]
        yield [
            (header, text.strip(), content if n == len(parts) else None)
            for n, (header, _, text) in enumerate(parts, 1)
            if header
        ]
