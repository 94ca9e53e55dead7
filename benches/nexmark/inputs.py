"""Which inputs each query reads, and the command that runs it."""

from pathlib import Path

INPUTS = {
    f"q{number}": {
        3: "person auction",
        4: "auction bid",
        8: "person auction",
        9: "auction bid",
        13: "bid /side",
        20: "auction bid",
    }.get(number, "bid").split()
    for number in (0, 1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22)
}


def files(query: str, data: Path, form: str) -> dict[str, Path]:
    return {name: data / f"{name.lstrip('/')}.{form}" for name in INPUTS[query]}


def arguments(query: str, data: Path, form: str, out: Path, state: Path) -> list[str]:
    inputs = [f"--input={name}={path}" for name, path in files(query, data, form).items()]
    return [query, "run", *inputs, f"--output=answer={form}:{out}/", f"--state={state}", "--quiet"]
