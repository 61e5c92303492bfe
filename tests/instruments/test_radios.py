"""The radios' drivers: libiio against a stand-in for its daemon, and ZeroMQ against flowgraphs."""

import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest

import unbend
from unbend.instruments import Level, connect
from unbend.instruments.interfaces import required
from unbend.measure import nmse_db, papr_db

SETTINGS = {"frequency": 2.4e9, "level": -20, "max_level": -18, "settle": 0, "timeout": 20}
SETTINGS |= {"generator_full_scale": 5, "input_loss": 3}


def channel(name, kind, attributes, scan=""):
    listed = "".join(f'<attribute name="{a}" />' for a in attributes.split())
    return f'<channel id="{name}" type="{kind}">{scan}{listed}</channel>'


def streams(kind, bits):
    scan = '<scan-element index="{}" format="le:S{}/16&gt;&gt;0" />'
    return "".join(channel(f"voltage{n}", kind, "", scan.format(n, bits)) for n in (0, 1))


SIDE = "hardwaregain rf_bandwidth sampling_frequency gain_control_mode"
DESCRIPTION = f"""<?xml version="1.0" encoding="utf-8"?><!DOCTYPE context [
<!ELEMENT context ANY><!ELEMENT device ANY><!ELEMENT channel ANY><!ELEMENT attribute EMPTY>
<!ELEMENT scan-element EMPTY><!ATTLIST context name CDATA #IMPLIED>
<!ATTLIST device id CDATA #IMPLIED name CDATA #IMPLIED><!ATTLIST attribute name CDATA #IMPLIED>
<!ATTLIST channel id CDATA #IMPLIED type CDATA #IMPLIED>
<!ATTLIST scan-element index CDATA #IMPLIED format CDATA #IMPLIED>]><context name="network">
<device id="phy" name="ad9361-phy">{channel("voltage0", "input", SIDE)}
{channel("voltage0", "output", SIDE)}{channel("out", "input", "voltage_filter_fir_en")}
{channel("altvoltage0", "output", "frequency")}{channel("altvoltage1", "output", "frequency")}
<attribute name="filter_fir_config" /></device>
<device id="dac" name="cf-ad9361-dds-core-lpc">{streams("output", 16)}
{"".join(channel(f"altvoltage{n}", "output", "raw scale") for n in range(4))}</device>
<device id="adc" name="cf-ad9361-lpc">{streams("input", 12)}</device></context>""".encode()
TX_GAIN, MODE = "phy OUTPUT voltage0 hardwaregain", "phy INPUT voltage0 gain_control_mode"


class Pluto(socketserver.ThreadingTCPServer):
    """Starts as a real one does, with its tones and its gain control on. The loss is 0 dB."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Iiod)
        self.values = {TX_GAIN: "-10", MODE: "slow_attack"}
        self.values |= {f"dac OUTPUT altvoltage{n} scale": "0.25" for n in range(4)}
        self.playing, self.queued, self.levels, self.fail_at, self.count = None, [], [], None, 0

    def output(self):
        """In units of full scale at a gain of 0 dB."""
        tones = sum(float(value) for key, value in self.values.items() if key.endswith("scale"))
        samples = np.full(4, tones + 0j) if self.playing is None else self.playing
        return samples * 10 ** (float(self.values[TX_GAIN]) / 20)

    def received(self, size):
        """Four buffers are filled at once, and read one by one."""
        gain = 10 ** (float(self.values["phy INPUT voltage0 hardwaregain"]) / 20)
        y = np.resize(np.roll(self.output(), 777), size // 4) * gain
        y = y if self.values[MODE] == "manual" else 0.2 * y / y.std()
        words = np.rint(2048 * y.view(float)).clip(-2048, 2047).astype("<i2").tobytes()
        self.queued = self.queued or [words] * 4
        return self.queued.pop()


class Iiod(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            while (words := self.rfile.readline().decode().split()) != ["EXIT"]:
                if not words and not self.rfile.peek():
                    return
                self.wfile.write(self.answer(*words) if words else b"")

    def answer(self, verb, *words):
        radio, key = self.server, " ".join(words[:-1])
        radio.count += 1
        if verb == "WRITE":
            content = self.rfile.read(int(words[-1]))
        if radio.count == radio.fail_at and verb != "CLOSE":
            return b"-5\n"
        if verb in ("PRINT", "READ"):
            text = (
                DESCRIPTION if verb == "PRINT" else radio.values.get(" ".join(words), "0").encode()
            )
            return b"%d\n%b\n" % (len(text), text)
        if verb == "WRITE":
            radio.values[key] = content.rstrip(b"\0").decode()
        elif verb == "WRITEBUF":
            self.wfile.write(b"0\n")
            top_bits = np.frombuffer(self.rfile.read(int(words[-1])), "<i2") >> 4
            radio.playing = (top_bits / 2048).view(complex)
            radio.levels.append(Level.of(radio.output(), SETTINGS["generator_full_scale"] - 3))
        elif verb == "READBUF":
            return b"%b\n00000003\n%b" % (words[-1].encode(), radio.received(int(words[-1])))
        elif verb == "CLOSE":
            radio.playing, radio.queued = (
                (None, radio.queued) if "dac" in words else (radio.playing, [])
            )
        if verb.startswith("WRITE"):
            return words[-1].encode() + b"\n"
        known = {"VERSION": b"0.24.0000000\n"} | dict.fromkeys(
            ["OPEN", "CLOSE", "SET", "TIMEOUT"], b"0\n"
        )
        return known.get(verb, b"-22\n")


@pytest.fixture
def pluto():
    try:
        required("adi", "pluto")
    except unbend.UnbendError as error:
        pytest.skip(str(error))
    with Pluto() as radio:
        threading.Thread(target=radio.serve_forever, args=(0.01,), daemon=True).start()
        uri = f"ip:127.0.0.1:{radio.server_address[1]}"
        radio.settings = SETTINGS | {"generator": uri, "analyzer": uri, "analyzer_gain": 10}
        yield radio
        radio.shutdown()


def error_db(recording, drive):
    aligned = unbend.captures.align(unbend.Capture(drive, recording.samples))
    return nmse_db(aligned.y / aligned.gain, aligned.x)


def test_a_pluto_plays_each_drive_at_its_level_and_records_it_afresh(pluto, wanted):
    x = wanted.samples
    # Full scale at the receiver is 5 dBm less its gain, and nothing is lost on the way there.
    with connect(wanted, **pluto.settings, analyzer_full_scale=-5) as plant:
        for drive, dbm in ((x, -20), (0.5 * x[::-1], -26.02)):
            recording = plant(drive)
            assert not pluto.output().any()
            assert pluto.levels[-1] == pytest.approx((dbm, dbm + papr_db(x)), abs=0.02)
            assert Level.of(recording.samples[: len(x)]).rms_dbm == pytest.approx(dbm + 3, abs=0.02)
            assert error_db(recording, drive) < -45  # of twelve bits, twice


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"analyzer_gain": 30}, "overloaded"),
        ({"generator_full_scale": -10}, "above the full scale"),
        ({"generator_full_scale": None}, "not calibrated"),
    ],
)
def test_a_pluto_is_not_used_beyond_its_range(pluto, wanted, change, cause):
    with (
        pytest.raises(unbend.UnbendError, match=cause),
        connect(wanted, **pluto.settings | change) as plant,
    ):
        plant(wanted.samples)
    assert not pluto.output().any()


def test_a_pluto_is_silent_after_a_fault_at_any_step(pluto, wanted):
    with connect(wanted, **pluto.settings) as plant:
        start = pluto.count
        plant(wanted.samples)
        for step in range(1, pluto.count - start + 1):
            pluto.fail_at = pluto.count + step
            with suppress(unbend.UnbendError):
                plant(wanted.samples)
            assert not pluto.output().any()
    assert max(pluto.levels).rms_dbm < -19.98


@pytest.fixture
def addresses():
    pytest.importorskip("zmq")
    with socket.socket() as one, socket.socket() as other:
        one.bind(("127.0.0.1", 0)), other.bind(("127.0.0.1", 0))
        ports = {"generator": one.getsockname()[1], "analyzer": other.getsockname()[1]}
    return {role: f"tcp://127.0.0.1:{port}" for role, port in ports.items()}


@contextmanager
def relay(addresses):
    """A flowgraph that is a cable. It yields each message's level, as they are sent."""
    import zmq

    levels, stop = [], threading.Event()

    def run():
        with zmq.Context() as context, context.socket(zmq.PULL) as pull:
            pull.rcvhwm = 2
            pull.connect(addresses["generator"])
            with context.socket(zmq.PUB) as publish:
                publish.linger = 0
                publish.bind(addresses["analyzer"])
                while not stop.is_set():
                    if pull.poll(10):
                        publish.send(message := pull.recv())
                        levels.append(Level.of(np.frombuffer(message, np.complex64), 5 - 3))

    (thread := threading.Thread(target=run)).start()
    try:
        yield levels
    finally:
        stop.set()
        thread.join()


def test_a_flowgraph_gets_the_level_and_then_silence(addresses, wanted):
    x = wanted.samples
    with relay(addresses) as levels, connect(wanted, **addresses, **SETTINGS) as plant:
        for drive, dbm in ((0.5 * x[::-1], -26.02), (x, -20)):
            assert error_db(plant(drive), drive) < -100
            assert max(levels).rms_dbm == pytest.approx(dbm, abs=0.02)
            assert levels[-1].peak_dbm < -200


def test_a_flowgraph_that_is_not_running_is_named(addresses, wanted):
    with (
        pytest.raises(unbend.UnbendError, match=r"^The flowgraph .* takes no samples"),
        connect(wanted, **addresses, **SETTINGS | {"timeout": 0.1}) as plant,
    ):
        plant(wanted.samples)


def test_the_example_flowgraph_closes_the_loop_in_gnu_radio(addresses, wanted):
    python = Path("/usr/bin/python3")
    if not python.exists() or subprocess.run([python, "-c", "import gnuradio"]).returncode:
        pytest.skip("the system's Python has no GNU Radio")
    example = Path(__file__).parents[2] / "examples" / "gnuradio_flowgraph.py"
    arguments = ["--device", "simulated", "--frequency", "2.4e9", "--rate", "30.72e6"]
    arguments += ["--pull", addresses["generator"], "--publish", addresses["analyzer"]]
    with subprocess.Popen([python, example, *arguments]) as flowgraph:
        try:
            settings = SETTINGS | {"generator_full_scale": -2}
            with connect(wanted, **addresses, **settings) as plant:
                result = unbend.linearize(plant, wanted, unbend.MPM(1, 5), measurements=8)
        finally:
            flowgraph.terminate()
    assert result.metrics["nmse_db"] < min(result.metrics["nmse_before_db"] - 12, -45)
