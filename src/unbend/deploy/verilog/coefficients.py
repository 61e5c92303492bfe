"""The coefficients. Each lies in RAM twice, so that a half-written set is never in use."""

import math

from amaranth import hdl

from unbend.deploy.quantization.fixed_model import FixedModel
from unbend.deploy.verilog.timing import Clocking, Timed, Value, load
from unbend.graph.fixed.tables import LoadedCurve


class Coefficients:
    """Behind the core's `coef_` ports. A word, or a whole table, changes copies at a commit."""

    def __init__(self, clocking: Clocking, fixed: FixedModel, port: dict[str, Value]) -> None:
        self._clocking, self._fixed, clocking.name = clocking, fixed, "coefficient"
        self._write, self._commit, self._address, self._data = (
            clocking.register(port[f"coef_{name}"])
            for name in ("write", "commit", "address", "data")
        )

    def word(self, address: int) -> Timed:
        copies, used = self._copies(address, 1)
        reading = copies.read_port(domain="comb")
        self._clocking.module.d.comb += reading.addr.eq(used)
        return Timed(reading.data, 1, math.inf)

    def nodes(self, curve: LoadedCurve, index: Timed) -> list[Timed]:
        """A table's node at `index`, and the next, straight from RAM."""
        clocking, found = self._clocking, []
        for first in (curve.address, curve.address + 1):
            copies, used = self._copies(first, curve.segments)
            word = clocking.read(copies, hdl.Cat(index.value, used), clocking.phase(index.clock))
            found.append(Timed(word, index.clock + 1, clocking.period))
        return found

    def _copies(self, first: int, count: int) -> tuple[Value, Value]:
        """The memory of a power of two of words, and which of its halves is in use."""
        clocking, integer, words = self._clocking, self._fixed.integer, self._fixed.words
        stage = integer.stages[integer.coefficients[first]]
        shape = range(stage.low, stage.high + 1)
        copies = clocking.memory(shape, 2 * [*words[first : first + count]], small=count == 1)
        used, newest = (hdl.Signal(name=f"{which}{first}") for which in ("used", "newest"))
        bits = count.bit_length() - 1
        place = clocking.wire(self._address - first)
        chosen = self._write & (self._address == first if count == 1 else place[bits:] == 0)
        # A word that comes with the commit waits for the next, in the copy that goes out of use.
        spare = ~hdl.Mux(self._commit, newest, used)
        clocking.write(copies, hdl.Cat(place[:bits], spare), self._data, chosen)
        load(clocking.module, newest, spare, chosen)
        load(clocking.module, used, newest, self._commit)
        return copies, used
