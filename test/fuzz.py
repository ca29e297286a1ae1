"""fuzz.py FOLDER ROUNDS: damage each file there in seeded ways, and read it under a cap on memory and time.

It fails on anything but a result or an InputError, and leaves the file that did it in the folder, as `damaged.*`.
"""

import json
import random
import re
import resource
import signal
import sys
from collections import Counter
from pathlib import Path

import psutil

from part_assembly_ros.errors import InputError
from part_assembly_ros.io.params import read_params
from part_assembly_ros.io.parts import read_capture

MORE_MEMORY = 3 * 2**30  # bytes beyond those that the libraries have mapped
CPU_SECONDS = 20  # for one file
NUMBERS = [b"0", b"-1", b"1", b"3", b"255", b"65536", b"99999999", b"4294967296", b"9" * 30, b"1e400", b"nan", b""]


def damaged(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(content) + 1)
        end = start + rng.choice([1, 1, 4, 30])
        match rng.randrange(6):
            case 0:
                content = content[:start] + content[end:]
            case 1:
                content = content[:start] + rng.randbytes(end - start) + content[end:]
            case 2:
                content = content[:start] + content[start:end] * rng.choice([2, 500]) + content[end:]
            case 3:
                lines = content.split(b"\n")
                lines.insert(rng.randrange(len(lines)), lines.pop(rng.randrange(len(lines))))
                content = b"\n".join(lines)
            case _ if numbers := list(re.finditer(rb"\d+", content)):
                number = rng.choice(numbers)
                content = content[: number.start()] + rng.choice(NUMBERS) + content[number.end() :]
    return content


def read(path):
    return read_params(path, namespace="left/a") if path.suffix == ".yaml" else read_capture(path, unit="mm")


def main(folder, rounds):
    samples, outcomes = sorted(folder.iterdir()), Counter(read=0, refused=0)
    for sample in samples:
        read(sample)
    cap = psutil.Process().memory_info().vms + MORE_MEMORY
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for sample in samples:
        for seed in range(rounds):
            path = folder / f"damaged{sample.suffix}"
            path.write_bytes(damaged(sample.read_bytes(), random.Random(seed)))
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # its signal ends the process
            try:
                read(path)
                outcomes["read"] += 1
            except InputError as error:
                assert not isinstance(error.__cause__, MemoryError), f"{sample.name}, seed {seed}: {error}"
                outcomes["refused"] += 1
            path.unlink()
    print(json.dumps(outcomes))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
