from .alignment import align as align
from .alignment import undo_all as undo_all
from .receiver import Receiver as Receiver
from .result import Aligned as Aligned
from .result import Finding as Finding
