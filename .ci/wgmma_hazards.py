#!/usr/bin/env python3
"""Fails if SASS writes to a register that a wgmma in flight reads.

usage: cuobjdump -sass LIBRARY | wgmma_hazards.py

A wgmma reads its A fragment and its 2:4 metadata from registers until it is waited for, and ptxas
does not always keep them. This follows every path through each kernel.
"""

import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

FUNCTION = re.compile(r"Function : (\S+)")
INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,})\*/\s+(@!?U?P\w+\s+)?(\S+)\s*(.*?)\s*;")
REGISTER = re.compile(r"R(\d+)(\.\w+)?")
WITHOUT_RESULT = (
    "ST",
    "RED.",
    "REDG",
    "BAR",
    "BRA",
    "WARPSYNC",
    "CCTL",
    "NANOSLEEP",
    "RET",
    "CALL",
)
DEEPEST_WAIT = 3  # groups older than this many are waited for together

Registers = frozenset[int]


@dataclass(frozen=True)
class Instruction:
    address: int
    predicated: bool
    opcode: str
    operands: tuple[str, ...]

    def registers(self, operands: slice) -> list[int]:
        return [int(m[1]) for m in map(REGISTER.fullmatch, self.operands[operands]) if m]

    def result_width(self) -> int:
        name, *modifiers = self.opcode.split(".")
        if name == "LDSM":
            return int(modifiers[-1]) if modifiers[-1] in ("2", "4") else 1
        if "128" in modifiers:
            return 4
        wide_load = "64" in modifiers and name.startswith(("LD", "ATOM"))
        wide_clear = name == "CS2R" and "32" not in modifiers
        return 2 if wide_load or wide_clear or "WIDE" in modifiers else 1

    def written(self) -> Registers:
        if self.opcode.startswith(WITHOUT_RESULT):
            return frozenset()
        has_two_results = self.opcode.startswith(("SHFL", "ATOM", "LOP3"))
        place = int(has_two_results and self.operands[0].startswith("P"))
        firsts = self.registers(slice(place, place + 1))
        return frozenset(first + i for first in firsts for i in range(self.result_width()))

    def read_by_wgmma(self) -> Registers:
        fragment = [first + i for first in self.registers(slice(1, 2)) for i in range(4)]
        metadata = self.registers(slice(3, None))[-1:] if ".SP" in self.opcode else []
        return frozenset(fragment + metadata)


@dataclass(frozen=True)
class InFlight:
    """The registers that unfinished wgmmas read."""

    groups: tuple[Registers, ...] = ()  # oldest first
    uncommitted: Registers = frozenset()

    def registers(self) -> Registers:
        return self.uncommitted.union(*self.groups)

    def committed(self) -> "InFlight":
        groups = (*self.groups, self.uncommitted)
        oldest = frozenset[int]().union(*groups[:-DEEPEST_WAIT])
        return InFlight((oldest, *groups[-DEEPEST_WAIT:]))

    def after(self, instruction: Instruction) -> "InFlight":
        if "GMMA" in instruction.opcode:
            issued = replace(self, uncommitted=self.uncommitted | instruction.read_by_wgmma())
            return issued.committed() if "gsb0" in instruction.operands else issued
        if instruction.opcode.startswith("WARPGROUP.DEPBAR"):
            pending = int(instruction.operands[1], 16)
            return replace(self, groups=self.groups[-pending:] if pending else ())
        return self


def read_kernels(lines: Iterable[str]) -> dict[str, list[Instruction]]:
    kernels: dict[str, list[Instruction]] = {}
    code: list[Instruction] = []
    for line in lines:
        if heading := FUNCTION.search(line):
            code = kernels[heading[1]] = []
        elif parts := INSTRUCTION.match(line):
            operands = tuple(operand.strip() for operand in parts[4].split(","))
            code.append(Instruction(int(parts[1], 16), bool(parts[2]), parts[3], operands))
    return kernels


def successors(instruction: Instruction) -> Iterator[int]:
    branches = instruction.opcode.startswith("BRA")
    if branches:
        yield int(instruction.operands[-1].split()[-1], 16)
    conditional = instruction.predicated or (branches and len(instruction.operands) > 1)
    if conditional or not instruction.opcode.startswith(("BRA", "EXIT", "RET")):
        yield instruction.address + 16


def find_hazards(code: list[Instruction]) -> set[Instruction]:
    at = {instruction.address: instruction for instruction in code}
    hazards = set()
    waiting = [(0, InFlight())]
    seen = set(waiting)
    while waiting:
        address, in_flight = waiting.pop()
        instruction = at[address]
        if "GMMA" not in instruction.opcode and instruction.written() & in_flight.registers():
            hazards.add(instruction)
        for following in successors(instruction):
            state = (following, in_flight.after(instruction))
            if following in at and state not in seen:
                seen.add(state)
                waiting.append(state)
    return hazards


def main() -> int:
    kernels = {
        name: code
        for name, code in read_kernels(sys.stdin).items()
        if any("GMMA" in instruction.opcode for instruction in code)
    }
    hazards = [(name, hazard) for name, code in kernels.items() for hazard in find_hazards(code)]
    for name, hazard in hazards:
        print(f"{name} at {hazard.address:x}: {hazard.opcode} {', '.join(hazard.operands)}")
    print(f"{len(hazards)} writes under a wgmma in flight, in {len(kernels)} kernels with wgmmas")
    return 1 if hazards or not kernels else 0


if __name__ == "__main__":
    sys.exit(main())
