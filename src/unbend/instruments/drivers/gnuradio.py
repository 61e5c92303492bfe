"""Any radio behind a GNU Radio flowgraph, through ZeroMQ. The flowgraph sets frequency and gain."""

import math
import threading
import time

import numpy as np

from unbend.errors import UnbendError
from unbend.instruments import radio
from unbend.instruments.interfaces import Analyzer, Generator, Level, Setup, required
from unbend.signals import Samples, Signal

_MESSAGE = 1 << 14
IN_FLIGHT = 1 << 21
"""More samples than the queues on the way to the antenna hold: TCP's buffers take up to 10 MB. Once
so many have been accepted, the first of them have been sent."""
_RECEIVED_LATE = 1 << 17
"""Samples that may have waited in the radio's and the flowgraph's receive buffers."""


class FlowgraphOutput(Generator):
    """Listens at the address, and streams to the flowgraph's PULL Source while RF is on."""

    def __init__(self, address: str, setup: Setup) -> None:
        self.name, self._setup = f"The flowgraph that pulls from {address}", setup
        self._zmq = zmq = required("zmq", "gnuradio")
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.PUSH)
        self._socket.sndhwm, self._socket.sndtimeo = 2, 50
        self._streamer: threading.Thread | None = None
        self._stop, self._sent = threading.Event(), 0
        try:
            self._socket.bind(address)
        except zmq.ZMQError as error:
            self.close()
            raise UnbendError(
                f"Cannot listen at {address}: {error}. Give a free port of this computer."
            ) from error

    def prepare_output(self) -> None:
        self._full_scale = radio.full_scale(self._setup, self.name)

    def load(self, samples: Samples, rms_dbm: float) -> Level:
        self._samples = radio.at_level(samples, rms_dbm, self._full_scale, self.name)
        return Level.of(self._samples, self._full_scale)

    def on(self) -> None:
        self._play(self._samples)

    def off(self) -> None:
        self._halt()
        if self._sent:
            self._play(np.zeros(_MESSAGE))
            self._halt()
            self._sent = 0

    def close(self) -> None:
        self._halt()
        self._context.destroy(linger=0)

    def _play(self, samples: Samples) -> None:
        """Start streaming, and wait until the samples have passed all queues."""
        self._stop.clear()
        last, due = self._sent, self._sent + IN_FLIGHT
        self._streamer = threading.Thread(target=self._stream, args=(samples,), daemon=True)
        self._streamer.start()
        deadline = time.monotonic() + self._setup.timeout
        while self._sent < due:
            if self._sent > last:
                last, deadline = self._sent, time.monotonic() + self._setup.timeout
            elif time.monotonic() > deadline:
                raise UnbendError(f"{self.name} takes no samples. Check that it is running.")
            time.sleep(0.005)

    def _stream(self, samples: Samples) -> None:
        looped, at = np.resize(samples.astype(np.complex64), len(samples) + _MESSAGE), 0
        while not self._stop.is_set():
            try:
                self._socket.send(looped[at : at + _MESSAGE])
            except self._zmq.Again:
                continue
            at, self._sent = (at + _MESSAGE) % len(samples), self._sent + _MESSAGE

    def _halt(self) -> None:
        self._stop.set()
        if self._streamer is not None and self._streamer.is_alive():
            self._streamer.join()


class FlowgraphInput(Analyzer):
    """Subscribes to the flowgraph's PUB Sink afresh for each recording, so that none is stale."""

    def __init__(self, address: str, setup: Setup) -> None:
        self.name, self._address, self._setup = f"The flowgraph at {address}", address, setup
        self._zmq = required("zmq", "gnuradio")
        self._context = self._zmq.Context()

    def prepare_input(self) -> None:
        """The flowgraph has done that."""

    def record(self, seconds: float) -> Signal:
        length, zmq = math.ceil(seconds * self._setup.analyzer_rate), self._zmq
        content, size = bytearray(), np.dtype(np.complex64).itemsize
        with self._context.socket(zmq.SUB) as socket:
            socket.rcvhwm, socket.linger = 0, 0
            socket.rcvtimeo = round(1000 * self._setup.timeout)
            socket.subscribe(b"")
            try:
                socket.connect(self._address)
                while len(content) < size * (_RECEIVED_LATE + length):
                    content += socket.recv()
            except zmq.ZMQError as error:
                raise UnbendError(
                    f"{self.name} sends no samples: {error}. Check that it is running."
                ) from error
        samples = np.frombuffer(content, np.complex64, length, size * _RECEIVED_LATE)
        return radio.calibrated(samples, self._setup, self.name)

    def close(self) -> None:
        self._context.destroy(linger=0)
