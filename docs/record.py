#!/usr/bin/env python3
"""Makes the README's screenshot and recording by driving the real program in tmux.

    docs/record.py [MODEL]

Needs tmux, the DejaVu fonts, `pip install pyte pillow` and a release build. With MODEL, a running Ollama is used.
"""
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

ROOT = Path(__file__).resolve().parent.parent
COLUMNS, ROWS = 124, 34
CELL = (9, 18)
INK, PAPER = "#d8dee9", "#16181d"
TMUX = ["tmux", "-u", "-L", "triagedesk-record"]


def tmux(*words: str) -> str:
    return subprocess.run([*TMUX, *words], check=True, capture_output=True, text=True).stdout


def paint(ansi: str, columns: int, rows: int, ink: str = INK, paper: str = PAPER) -> Image.Image:
    screen = pyte.Screen(columns, rows)
    pyte.Stream(screen).feed(ansi.rstrip("\n").replace("\n", "\r\n"))
    fonts = [ImageFont.truetype(f"DejaVuSans{name}.ttf", 15) for name in ("Mono", "Mono-Bold", "")]
    image = Image.new("RGB", (columns * CELL[0], rows * CELL[1]), paper)
    draw = ImageDraw.Draw(image)
    for y in range(rows):
        for x in range(columns):
            cell = screen.buffer[y][x]
            front, back = ink if cell.fg == "default" else f"#{cell.fg}", paper
            if cell.reverse:
                front, back = back, front
                draw.rectangle([x * CELL[0], y * CELL[1], (x + 1) * CELL[0], (y + 1) * CELL[1] - 1], fill=back)
            is_braille = "\u2800" <= cell.data <= "\u28ff"
            draw.text((x * CELL[0], y * CELL[1]), cell.data, font=fonts[2 if is_braille else cell.bold], fill=front)
    return image


def wait_for(text: str) -> None:
    deadline = time.monotonic() + 180
    while text not in tmux("capture-pane", "-p"):
        if time.monotonic() > deadline:
            sys.exit(f"the screen never showed {text!r}")
        time.sleep(0.1)


def record(model: str | None) -> None:
    frames: list[tuple[Image.Image, int]] = []

    def step(keys: list[str], shows: str, millis: int) -> Image.Image:
        for key in keys:
            tmux("send-keys", key)
            time.sleep(0.4)
        wait_for(shows)
        frames.append((paint(tmux("capture-pane", "-p", "-e", "-N"), COLUMNS, ROWS), millis))
        return frames[-1][0]

    step(["/", "ALERT-001", "Enter", "Escape", "r"], "ALERT-001", 1500)
    if model:
        step([], "tool_call    model", 1500)
    step(["Escape"], "model_done" if model else "GATE", 4000).save(ROOT / "docs/images/console.png", optimize=True)
    step(["2"], "this one", 2500)
    step(["5"], "other customer", 2000)
    step(["1", "a"], "Type yes", 2500)
    step(["yes"], "yes", 900)
    step(["Enter"], "closed as fraud", 2500)
    step(["/", "velocity", "Enter", "b"], "Burst of", 2000)
    step(["card testing", "Enter"], "It covers", 2500)
    step(["yes", "Enter", "Escape"], "open", 2000)
    step(["?"], "Keys", 2500)
    images = [image.quantize(64, dither=Image.Dither.NONE) for image, _ in frames]
    durations = [millis for _, millis in frames]
    images[0].save(ROOT / "docs/images/console.gif", save_all=True, append_images=images[1:], duration=durations, loop=0)


def main() -> None:
    model = sys.argv[1] if len(sys.argv) > 1 else None
    with tempfile.TemporaryDirectory() as folder:
        program = [str(ROOT / "target/release/triagedesk"), "demo", "--db", f"{folder}/demo.db"]
        tmux("new-session", "-d", f"-x{COLUMNS}", f"-y{ROWS}", *program, *(["--model", model] if model else ["--no-model"]))
        try:
            wait_for("FLAG")
            record(model)
        finally:
            tmux("kill-server")


if __name__ == "__main__":
    main()
