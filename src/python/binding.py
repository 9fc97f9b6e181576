"""Writes the C source of the module bsk._c, whose declarations are the public headers'.

usage: binding.py HEADER OUTPUT DEPFILE COMPILER...
"""

import subprocess
import sys
from pathlib import Path

import cffi


def declarations(preprocessed: str, directory: Path) -> str:
    """The lines that come from the directory's headers. cffi knows the standard types itself."""
    lines, ours = [], False
    for line in preprocessed.splitlines():
        if line.startswith("# "):
            ours = Path(line.split('"')[1]).parent == directory
        elif ours:
            lines.append(line)
    return "\n".join(lines)


def main() -> None:
    header, output, depfile, *compiler = sys.argv[1:]
    options = [
        "-E",
        "-D__attribute__(x)=",
        "-D__extension__=",
        "-MD",
        "-MF",
        depfile,
        "-MT",
        output,
    ]
    preprocessed = subprocess.check_output([*compiler, *options, header], text=True)
    ffi = cffi.FFI()
    ffi.cdef(declarations(preprocessed, Path(header).parent))
    ffi.set_source("bsk._c", "#include <bsk/bsk.h>")
    ffi.emit_c_code(output)


if __name__ == "__main__":
    main()
