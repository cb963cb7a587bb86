"""Four of North's JPEG frames to model input: ours against Pillow's, in turns. Needs no robot."""

import io
import json
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from support.north_peer import EYES, jpeg, north_peer, observe
from support.product import BINARY
from support.rig import DEMO

HEIGHT, WIDTH, SIDE, ROUNDS = 1536, 1920, 224, 50


def frame(seed):
    """Clouds with a photograph's spectrum, hard coloured edges and noise, in up to 400 kB."""
    random = np.random.default_rng(seed)
    frequency = np.hypot(np.fft.fftfreq(HEIGHT)[:, None], np.fft.rfftfreq(WIDTH)) + 1e-3
    clouds = np.fft.irfft2(np.fft.rfft2(random.normal(size=(4, HEIGHT, WIDTH))) / frequency**1.2)
    pixels = 128 + (40 * clouds[3] + 20 * clouds[:3]).transpose(1, 2, 0) / clouds.std()
    for top, left, height, width in random.integers(0, [HEIGHT, WIDTH, 300, 300], (40, 4)):
        pixels[top : top + height, left : left + width] = random.integers(0, 256, 3)
    pixels = (pixels + random.normal(0, 2, pixels.shape)).clip(0, 255).astype(np.uint8)
    files = (jpeg(pixels, quality=quality) for quality in range(90, 0, -1))
    return next(file for file in files if len(file) <= 400_000)


def pillow(file):
    return np.asarray(Image.open(io.BytesIO(file)).resize((SIDE, SIDE), Image.BILINEAR))


def main(folder):
    files = [frame(seed) for seed in range(4)]
    spec = json.loads((DEMO / "policy.json").read_text()) | {"image_size": SIDE}
    (folder / "policy.json").write_text(json.dumps(spec))
    ours, theirs = [], []
    # The robot sends one message, so that sending takes no time from either side.
    with north_peer(folder, np.zeros(65), period=3600) as robot, ThreadPoolExecutor(2) as pool:
        robot.pictures |= zip(EYES, files, strict=True)
        paths = robot.description, folder / "policy.json", folder / "pixels"
        command, pipe = [BINARY.parent / "examples" / "frames", *paths], subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, bufsize=0) as example:
            example.stdout.readline()
            time.sleep(1)
            robot.session.put("north_observation", observe(robot))
            time.sleep(1)
            for _ in range(ROUNDS):
                example.stdin.write(b"\n")
                ours.append(float(example.stdout.readline()))
                start = time.perf_counter()
                expected = list(pool.map(pillow, files))
                theirs.append((time.perf_counter() - start) * 1e3)

    levels = (np.fromfile(folder / "pixels", "<f4").reshape(4, SIDE, SIDE, 3) + 1) * 127.5
    error, ours, theirs = np.abs(levels - expected), np.median(ours), np.median(theirs)
    print(f"frames of {[len(file) // 1000 for file in files]} kB; medians of {ROUNDS} rounds")
    print(f"ours {ours:.1f} ms, Pillow on two threads {theirs:.1f} ms: {theirs / ours:.2f} times")
    print(f"grey levels apart: {error.mean():.2f} on average, {error.max():.0f} at most")
    assert error.mean() < 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
