"""A virtual generator, amplifier and analyser, cabled together and listening on loopback."""

import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any, Self

import numpy as np

from unbend.errors import UnbendError
from unbend.instruments.interfaces import Level
from unbend.instruments.virtual.analyzers import Fsw, Mxa
from unbend.instruments.virtual.generators import Mxg, Smw
from unbend.instruments.virtual.scpi import Device, commands
from unbend.plants import Plant, amplifier
from unbend.signals import Samples

FULL_DRIVE_DBM, GAIN_DB = -10.0, 40.0
"""What a magnitude of 1 stands for at the plant's input, and the gain that is added to its own."""
_NOISE_DBM = -80.0
_USABLE = 0.8
"""The share of its sample rate that an analyser passes."""


class VirtualBench:
    """Use it in a `with` block. Each recording starts at a random time and phase.

    Args:
        generator: "rohde" or "keysight", and so for `analyzer`.
        plant: The amplifier. By default `unbend.plants.amplifier()`.
        input_loss: Between the generator and the amplifier, in dB, and `output_loss` behind it.

    Attributes:
        addresses: The `generator` and the `analyzer`, as `connect` takes them.
        levels: Every level that has reached the amplifier's input.
        transcript: Every command that came, without its block.
        fault: Is called before each command. It returns "error" to queue one and change nothing,
            "mute" to give no more answers on that connection, "drop" to hang up, or None.
    """

    def __init__(
        self,
        generator: str = "rohde",
        analyzer: str = "rohde",
        plant: Plant | None = None,
        *,
        input_loss: float = 0.0,
        output_loss: float = 30.0,
        seed: int = 0,
    ) -> None:
        if not {generator, analyzer} <= {"rohde", "keysight"}:
            raise UnbendError("The virtual instruments are of the makes rohde and keysight.")
        self.generator = Smw() if generator == "rohde" else Mxg()
        self.analyzer = (Fsw if analyzer == "rohde" else Mxa)(self._arriving)
        self.addresses: dict[str, Any] = {}
        self.levels: list[Level] = []
        self.transcript: list[str] = []
        self.fault: Callable[[Device, str], str | None] = lambda device, header: None
        self._plant, self._losses = plant or amplifier(seed=seed), (input_loss, output_loss)
        self._rng, self._lock = np.random.default_rng(seed), threading.Lock()
        self._running = ExitStack()

    def __enter__(self) -> Self:
        for role, device in (("generator", self.generator), ("analyzer", self.analyzer)):
            self.addresses[role] = f"TCPIP::127.0.0.1::{self._listen(role, device)}::SOCKET"
        return self

    def __exit__(self, *exception: object) -> None:
        self._running.close()

    def _listen(self, role: str, device: Device) -> int:
        talk = self._talk

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with suppress(OSError, ValueError):
                    talk(role, device, self.request)

        server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self._running.enter_context(server)
        self._running.callback(server.shutdown)
        return server.server_address[1]

    def _talk(self, role: str, device: Device, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        mute = False
        with client.makefile("rb") as stream:
            for line in commands(stream):
                answers = []
                for header, text, content in line:
                    with self._lock:
                        self.transcript.append(f"{role}: {header} {text}".rstrip())
                        if (fault := self.fault(device, header)) == "drop":
                            return
                        mute |= fault == "mute"
                        if fault == "error":
                            device.errors.append('-300,"Device-specific error"')
                            if not header.endswith("?"):
                                continue
                        answers.append(device.execute(header, text, content))
                        if device is self.generator and not header.endswith("?"):
                            self._note_level()
                if not mute and (answer := b";".join(filter(None, answers))):
                    client.sendall(answer + b"\n")

    def _note_level(self) -> None:
        if self.generator.output:
            self.levels.append(Level.of(self.generator.wave().samples, -self._losses[0]))

    def _arriving(self, frequency: float, rate: float, length: int) -> Samples:
        noise = (
            self._rng.standard_normal(2 * length).view(complex) * 10 ** (_NOISE_DBM / 20) / 2**0.5
        )
        samples, sent_rate, sent_frequency = self.generator.wave()
        if not self.generator.output or abs(sent_frequency - frequency) > rate / 2:
            return noise
        drive = samples * 10 ** ((-self._losses[0] - FULL_DRIVE_DBM) / 20)
        lead = min(len(drive), 1024)  # in which a plant that starts at rest settles
        output = self._plant(np.concatenate([drive[-lead:], drive]))[lead:]
        output = output * 10 ** ((FULL_DRIVE_DBM + GAIN_DB - self._losses[1]) / 20)
        # The period's spectral lines, within the analyser's band, at its rate and from any time on.
        index = np.rint(np.fft.fftfreq(len(output)) * len(output)).astype(int)
        size = round(len(output) * rate / sent_rate)
        passed, lines = np.abs(index) < _USABLE * size / 2, np.zeros(size, complex)
        turns = index[passed] * self._rng.random() + self._rng.random()
        lines[index[passed]] = np.fft.fft(output, norm="forward")[passed] * np.exp(
            2j * np.pi * turns
        )
        offset = np.exp(2j * np.pi * (sent_frequency - frequency) / rate * np.arange(length))
        return np.resize(np.fft.ifft(lines, norm="forward"), length) * offset + noise
