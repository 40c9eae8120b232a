"""A program for the machine, while it is being written."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cerlab.calculus.columns.cells import Cells
from cerlab.calculus.evaluate.cycles import memory
from cerlab.calculus.evaluate.cycles.memory import NONE

Register: TypeAlias = int
Question: TypeAlias = Callable[[list[int]], Sequence[Sequence[int]]]  # From the cells of a key to rows of cells.


@dataclass(eq=False)
class Label:
    """The address of an instruction that may be yet to come. One that is never placed ends the task."""

    address: int = NONE

    def __index__(self) -> int:
        return self.address


class Program:
    """`on_failure` is where the next instruction goes if it fails. `tasks` are those that the machine starts with."""

    def __init__(self) -> None:
        self.registers = [0] * memory.FIRST_FREE
        self.on_failure = Label()
        self.tables: list[Sequence[Cells]] = []
        self.row_cells = 0
        self.tasks: list[tuple[int, int, int, int, int]] = []
        self.questions: dict[int, tuple[int, Question]] = {}  # By tag, with the length of the key.
        self._instructions: list[list[int | Label]] = []
        self._constants: dict[int, Register] = {}
        self._tags: dict[Hashable, int] = {}

    def fresh(self, count: int = 1) -> Register:
        """The first of so many new registers."""
        self.registers += [0] * count
        return len(self.registers) - count

    def constant(self, cell: int) -> Register:
        if cell not in self._constants:
            self._constants[cell] = len(self.registers)
            self.registers.append(cell)
        return self._constants[cell]

    def tag(self, meaning: Hashable) -> int:
        """The number that sets one kind of key or note apart from the others."""
        return self._tags.setdefault(meaning, len(self._tags))

    def table(self, columns: Sequence[Cells]) -> int:
        """The address at which the machine will find these columns, row after row."""
        address = self.row_cells
        self.tables.append(columns)
        self.row_cells += len(columns) * len(columns[0])
        return address

    def place(self, label: Label) -> Label:
        """Gives the label the address of the next instruction."""
        label.address = len(self._instructions)
        return label

    def add(self, operation: int, *operands: int | Label, key: Sequence[Register] = ()) -> None:
        unused = [0] * (memory.COUNT - memory.A - len(operands))
        self._instructions.append([operation, self.on_failure, *operands, *unused, len(key), *key])

    def add_choice(self, operation: int, *operands: int) -> None:
        """An instruction that gives its next solution whenever one of those after it fails."""
        retry = self.place(Label())
        self.add(operation, *operands)
        self.on_failure = retry

    def code(self) -> Cells:
        width = max(map(len, self._instructions), default=memory.LISTED)
        padded = [[*map(int, instruction), *[0] * (width - len(instruction))] for instruction in self._instructions]
        return np.array(padded, np.int64).reshape(-1, width)
