"""What a core takes and gives. Its header holds these figures, so a kept core has them too."""

import re
from dataclasses import asdict, dataclass, fields


@dataclass(frozen=True)
class Core:
    """The last three figures are None for a core from version 0.1.0.

    Attributes:
        latency_clocks: From a beat's arrival to that of its result.
        multiplier_bits: The widest signed operand of any multiplier.
        memory_bits: Of tables, delay lines, coefficients and the output queue.
    """

    latency_clocks: int
    samples_per_clock: int = 1
    clocks_per_sample: int = 1
    multipliers: int | None = None
    multiplier_bits: int | None = None
    memory_bits: int | None = None

    def clock(self, sample_rate: float) -> float:
        """The clock, in Hz, that keeps up with `sample_rate`."""
        return sample_rate * self.clocks_per_sample / self.samples_per_clock

    def header(self, mark: str) -> str:
        figures = [f"// {name} = {value}" for name, value in asdict(self).items()][1:]
        return "\n".join([f"// Design {mark}, latency {self.latency_clocks} clocks.", *figures])

    @classmethod
    def stated(cls, source: str, mark: str) -> "Core | None":
        """The figures in a core's source, if it was built to the design with this `mark`."""
        if not (first := re.search(rf"^// Design {mark}, latency (\d+) clocks", source, re.M)):
            return None
        names = "|".join(field.name for field in fields(cls)[1:])
        figures = re.findall(rf"^// ({names}) = (\d+)\s*$", source, re.M)
        return cls(int(first[1]), **{name: int(value) for name, value in figures})
