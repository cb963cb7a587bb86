"""Whether a policy with every part slows down or grows over an episode of 2,100 chunks."""

import statistics
import tempfile
import time
from pathlib import Path

from safetensors.numpy import save

from support.whole_policy import PARTS, Pair, write_parts

WINDOW = 50


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 1e6


def chunk_ms(runtime, frame):
    start = time.perf_counter()
    runtime.infer(frame, 0)
    runtime.commit()
    return 1e3 * (time.perf_counter() - start)


with tempfile.TemporaryDirectory() as folder:
    pair = Pair(write_parts(Path(folder, "checkpoint"), PARTS))
    frames = [save(pair.frame()) for _ in range(20)]
    old, young = pair.runtime, pair.restarted().runtime
    memory = []
    for runtime, chunks in [(young, 100), (old, 100), (old, 1900)]:
        for index in range(chunks - WINDOW * (chunks == 100)):
            chunk_ms(runtime, frames[index % 20])
        memory.append(resident_mb())
    # Side by side, so that the machine's own drift affects both alike.
    times = [[chunk_ms(each, frames[i % 20]) for each in (young, old)] for i in range(2 * WINDOW)]
    early, late = map(statistics.median, zip(*times, strict=True))
    print(f"around chunk 100: {early:.2f} ms; around chunk 2,000: {late:.2f} ms")
    print(f"resident at chunk 50: {memory[1]:.1f} MB; at chunk 1,950: {memory[2]:.1f} MB")
