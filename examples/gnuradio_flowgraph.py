"""A GNU Radio flowgraph between a radio and Unbend. Run it with the Python that has GNU Radio.

    python3 gnuradio_flowgraph.py --device driver=uhd --frequency 2.4e9 --rate 10e6 \
        --pull tcp://127.0.0.1:5555 --publish tcp://127.0.0.1:5556

Then give `unbend loop` the first address as --generator and the second as --analyzer. The device
`simulated` is a compressing amplifier in place of a radio.
"""

import argparse
import signal

import numpy as np
from gnuradio import analog, blocks, gr, soapy, zeromq


class Amplifier(gr.sync_block):
    def __init__(self):
        super().__init__("amplifier", [np.complex64], [np.complex64])

    def work(self, inputs, outputs):
        x = inputs[0]
        outputs[0][:] = 0.8 * x / (1 + (abs(x) / 0.5) ** 4) ** 0.25
        return len(x)


def simulated(graph, options):
    """The blocks that stand in for a transmitter and a receiver."""
    pace, noisy = blocks.throttle(gr.sizeof_gr_complex, options.rate), blocks.add_cc()
    graph.amplifier = Amplifier()  # GNU Radio keeps no reference to a Python block
    graph.connect(pace, graph.amplifier, noisy)
    graph.connect(analog.fastnoise_source_c(analog.GR_GAUSSIAN, 1e-4), (noisy, 1))
    return pace, noisy


def radio(graph, options):
    """The transmitter and the receiver of any radio that SoapySDR knows, at fixed gains."""
    settings = options.device, "fc32", 1, "", "", [""], [""]
    sink, source = soapy.sink(*settings), soapy.source(*settings)
    if source.has_gain_mode(0):
        source.set_gain_mode(0, False)
    for side, gain in ((sink, options.tx_gain), (source, options.rx_gain)):
        side.set_sample_rate(0, options.rate)
        side.set_frequency(0, options.frequency)
        side.set_gain(0, gain)
    return sink, source


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in ("--device", "--pull", "--publish"):
        parser.add_argument(name, required=True)
    for name in ("--frequency", "--rate"):
        parser.add_argument(name, type=float, required=True)
    for name in ("--tx-gain", "--rx-gain"):
        parser.add_argument(name, type=float, default=0.0, help="in dB")
    options, graph, size = parser.parse_args(), gr.top_block(), gr.sizeof_gr_complex
    sink, source = (simulated if options.device == "simulated" else radio)(graph, options)
    # A short queue, so that Unbend knows when a drive has reached the radio, and when it has left.
    graph.connect(zeromq.pull_source(size, 1, options.pull, hwm=2), sink)
    graph.connect(source, zeromq.pub_sink(size, 1, options.publish))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    graph.run()


if __name__ == "__main__":
    main()
